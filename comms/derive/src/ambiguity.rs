//! Refusing `serde` types that write two values alike, so that no codec can tell them apart.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Variant};

pub(crate) fn check(input: &DeriveInput) -> syn::Result<()> {
    if has_any(&input.attrs, &["into", "from", "try_from"]) {
        return Ok(());
    }
    let data = match &input.data {
        Data::Struct(data) => return check_skips(&data.fields),
        Data::Enum(data) => data,
        Data::Union(_) => return Ok(()),
    };
    let mut untagged: Vec<(&Variant, String)> = Vec::new();
    for variant in &data.variants {
        if has_any(&variant.attrs, &["skip", "skip_serializing", "skip_deserializing"]) {
            continue;
        }
        check_skips(&variant.fields)?;
        if !has_any(&input.attrs, &["untagged"]) && !has_any(&variant.attrs, &["untagged"]) {
            continue;
        }
        let form = form(variant);
        if let Some((earlier, _)) = untagged.iter().find(|(_, earlier)| *earlier == form) {
            let (later, earlier) = (&variant.ident, &earlier.ident);
            let problem = format!("with no tag, `{later}` would arrive as `{earlier}`; remove `untagged`");
            return Err(Error::new_spanned(later, problem));
        }
        untagged.push((variant, form));
    }
    Ok(())
}

/// `serde` does not say which of a tuple's fields it has skipped.
fn check_skips(fields: &Fields) -> syn::Result<()> {
    let Fields::Unnamed(fields) = fields else { return Ok(()) };
    let mut skippable = fields.unnamed.iter().filter(|field| has_any(&field.attrs, &["skip_serializing_if"]));
    let problem = "if an earlier field is skipped, this would arrive in its place; give the fields names";
    skippable.nth(1).map_or(Ok(()), |second| Err(Error::new_spanned(second, problem)))
}

/// All that decides how an untagged variant is written.
fn form(variant: &Variant) -> String {
    let fields = variant.fields.iter().map(|field| {
        let (options, name, of_type) = (options(&field.attrs), &field.ident, &field.ty);
        quote!(#(#options)* #name: #of_type)
    });
    let (options, is_unit) = (options(&variant.attrs), matches!(variant.fields, Fields::Unit));
    let is_named = matches!(variant.fields, Fields::Named(_));
    quote!(#(#options)* #is_unit #is_named #(#fields),*).to_string()
}

/// What stands inside each `#[serde(..)]`.
fn options(attributes: &[Attribute]) -> impl Iterator<Item = TokenStream> {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("serde")).map(|list| list.tokens.clone())
}

fn has_any(attributes: &[Attribute], words: &[&str]) -> bool {
    let is_one = |token| matches!(token, TokenTree::Ident(word) if words.iter().any(|it| word == it));
    options(attributes).flatten().any(is_one)
}

#[cfg(test)]
mod tests {
    fn refusal(item: &str) -> Option<String> {
        let input = syn::parse_str(&format!("#[record(serde)] {item}")).unwrap();
        crate::expand(input).err().map(|error| error.to_string())
    }

    #[test]
    fn untagged_variants_with_the_same_fields_do_not_compile() {
        for item in [
            "#[serde(untagged)] enum E { A(f64), Other(String), B(f64) }",
            "#[serde(untagged)] enum E { A, B }",
            "enum E { #[serde(untagged)] A { x: u8 }, #[serde(untagged)] B { x: u8 } }",
        ] {
            assert!(refusal(item).unwrap().contains("`B` would arrive as `A`"));
        }
        for item in [
            "enum E { A(f64), B(f64) }",
            "enum E { A(f64), #[serde(untagged)] B(f64) }",
            "#[serde(untagged)] enum E { A { x: u8 }, B { y: u8 }, #[serde(skip)] C { x: u8 } }",
            "#[serde(untagged)] enum E { A(#[serde(with = \"hex\")] u8), B(u8) }",
        ] {
            assert_eq!(refusal(item), None);
        }
    }

    #[test]
    fn a_tuple_with_two_fields_that_may_be_skipped_does_not_compile() {
        let skip = "#[serde(default, skip_serializing_if = \"Option::is_none\")]";
        assert!(refusal(&format!("struct S({skip} Option<u8>, {skip} Option<u8>);")).is_some());
        assert!(refusal(&format!("enum E {{ V({skip} Option<u8>, {skip} Option<u8>) }}")).is_some());
        assert_eq!(refusal(&format!("struct S(u8, {skip} Option<u8>);")), None);
        assert_eq!(refusal(&format!("struct S {{ {skip} a: Option<u8>, {skip} b: Option<u8> }}")), None);
    }
}
