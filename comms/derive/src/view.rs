//! The borrowed twin of a type, whose fields are the views of its fields.

use syn::{Data, DeriveInput, Error, Field, Generics, Ident, parse_quote};

pub(crate) fn generics(input: &DeriveInput) -> Generics {
    let mut generics = input.generics.clone();
    generics.params.insert(0, parse_quote!('view));
    generics
}

/// The type `name`. It keeps only the docs of `input`, since other attributes are for other derives.
pub(crate) fn twin(input: &DeriveInput, name: Ident) -> syn::Result<DeriveInput> {
    let doc = format!("A [`{}`] as it is received, with its text and lists borrowed.", input.ident);
    let attrs = vec![parse_quote!(#[doc = #doc]), parse_quote!(#[allow(dead_code)])];
    let mut twin = DeriveInput { attrs, ident: name, generics: generics(input), ..input.clone() };
    let fields: Vec<&mut Field> = match &mut twin.data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => {
            for variant in &mut data.variants {
                variant.attrs.retain(|attribute| attribute.path().is_ident("doc"));
                variant.discriminant = None;
            }
            data.variants.iter_mut().flat_map(|variant| &mut variant.fields).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    if fields.is_empty() {
        return Err(Error::new_spanned(&input.ident, "it has no field to borrow; remove `view`"));
    }
    for field in fields {
        let owned = &field.ty;
        if crate::variants::names(owned, "Self") {
            return Err(Error::new_spanned(owned, "with `view`, write the type's name in place of `Self`"));
        }
        field.ty = parse_quote!(::rankflow::codec::View<'view, #owned>);
        field.attrs.retain(|attribute| attribute.path().is_ident("doc"));
    }
    Ok(twin)
}
