//! A struct or an enum as a list of variants, of which a struct has one.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, Ident, Member, Type};

pub(crate) struct Variant<'a> {
    /// `None` for a struct.
    name: Option<&'a Ident>,
    pub(crate) members: Vec<Member>,
    pub(crate) types: Vec<&'a Type>,
}

impl<'a> Variant<'a> {
    fn new(name: Option<&'a Ident>, fields: &'a Fields) -> Self {
        Self {
            name,
            members: fields.members().collect(),
            types: fields.iter().map(|field| &field.ty).collect(),
        }
    }

    pub(crate) fn all(input: &'a DeriveInput) -> syn::Result<Vec<Self>> {
        match &input.data {
            Data::Struct(data) => Ok(vec![Self::new(None, &data.fields)]),
            Data::Enum(data) if data.variants.is_empty() => {
                Err(Error::new_spanned(&input.ident, "an enum with no variant has no value to send"))
            }
            Data::Enum(data) => Ok(data
                .variants
                .iter()
                .map(|variant| Self::new(Some(&variant.ident), &variant.fields))
                .collect()),
            Data::Union(_) => Err(Error::new_spanned(
                &input.ident,
                "a union can be sent only as its bytes; add `#[record(plain)]`",
            )),
        }
    }

    /// A variable for each field.
    pub(crate) fn variables(&self, prefix: &str) -> Vec<Ident> {
        (0..self.members.len()).map(|at| format_ident!("{prefix}_{at}")).collect()
    }

    /// This variant of `of_type` with these `fields`, as a value or as a pattern.
    pub(crate) fn with(
        &self,
        of_type: &impl quote::ToTokens,
        fields: impl IntoIterator<Item = impl quote::ToTokens>,
    ) -> TokenStream {
        let (name, members, fields) = (self.name.iter(), &self.members, fields.into_iter());
        quote!(#of_type #(::#name)* { #(#members: #fields),* })
    }
}

/// Whether `name` stands in a type by itself, and not at the end of a path.
pub(crate) fn names(of_type: &Type, name: &str) -> bool {
    let text = quote!(#of_type).to_string().replace(":: ", "_");
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
}
