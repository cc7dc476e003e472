//! Describing a type's fields and variants.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DeriveInput, Fields};

/// The function `Record::describe`.
pub(crate) fn describe(input: &DeriveInput) -> TokenStream {
    let inside = match &input.data {
        Data::Struct(data) => fields(&data.fields),
        Data::Enum(data) => braced(data.variants.iter().map(|variant| {
            let (name, fields) = (variant.ident.to_string(), fields(&variant.fields));
            quote!(shape.text(#name); #fields)
        })),
        Data::Union(_) => TokenStream::new(),
    };
    quote! {
        fn describe(shape: &mut ::rankflow::codec::Shape) {
            #[allow(unused_imports)]
            use ::rankflow::codec::derived::Opaque as _;
            if shape.name::<Self>() {
                #inside
            }
        }
    }
}

fn fields(fields: &Fields) -> TokenStream {
    if fields.is_empty() {
        return TokenStream::new();
    }
    braced(fields.members().zip(fields).map(|(member, field)| {
        let (label, field) = (format!("{}: ", member.to_token_stream()), &field.ty);
        quote!(shape.text(#label); <::rankflow::codec::derived::Field<#field>>::describe(shape);)
    }))
}

fn braced(parts: impl Iterator<Item = TokenStream>) -> TokenStream {
    let before = std::iter::once(" { ").chain(std::iter::repeat(", "));
    let parts = parts.zip(before).map(|(part, before)| quote!(shape.text(#before); #part));
    quote!(#(#parts)* shape.text(" }");)
}
