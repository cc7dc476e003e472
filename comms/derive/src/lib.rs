//! `#[derive(Record)]`. Programs use it as `rankflow::Record`.

mod ambiguity;
mod fields;
mod plain;
mod shape;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Type, parse_macro_input, parse_quote};

/// Makes a type a record by picking its codec.
///
/// | attribute | codec | the type must be |
/// |---|---|---|
/// | none | field by field | a struct whose fields are records |
/// | `#[record(plain)]` | `Plain`: received in place, the fastest | `bytemuck::Pod` |
/// | `#[record(serde)]` | `Serde` | `Serialize` and `Deserialize` |
/// | `#[record(prost)]` | `Prost` | a `prost::Message` |
/// | `#[record(codec = Mine)]` | your own | one that `Mine` is a `Codec` for |
#[proc_macro_derive(Record, attributes(record))]
pub fn derive_record(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(input).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let Some((codec, functions)) = chosen_codec(&input)? else {
        return fields::expand(input);
    };
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.push(parse_quote!(Self: 'static));
    bounds.push(parse_quote!(#codec: ::rankflow::codec::Codec<Self>));
    Ok(record_impl(&input, &codec, &functions))
}

fn record_impl(input: &DeriveInput, codec: &Type, functions: &TokenStream) -> TokenStream {
    let (name, describe) = (&input.ident, shape::describe(input));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    quote! {
        impl #parameters ::rankflow::codec::Record for #name #arguments #bounds {
            type Codec = #codec;
            #functions
            #describe
        }
    }
}

/// The codec, and the functions of `Record` that it needs the type to have.
fn chosen_codec(input: &DeriveInput) -> syn::Result<Option<(Type, TokenStream)>> {
    let (mut codec, mut functions) = (None, TokenStream::new());
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("record")) {
        attribute.parse_nested_meta(|choice| {
            if codec.is_some() {
                return Err(choice.error("a record has one codec"));
            }
            let word = choice.path.get_ident().map(ToString::to_string);
            codec = Some(match word.as_deref() {
                Some("plain") => {
                    functions = plain::key_functions(input);
                    parse_quote!(::rankflow::codec::Plain)
                }
                Some("serde") => {
                    ambiguity::check(input)?;
                    parse_quote!(::rankflow::codec::Serde)
                }
                Some("prost") => parse_quote!(::rankflow::codec::Prost),
                Some("codec") => choice.value()?.parse()?,
                _ => return Err(choice.error("expected `plain`, `serde`, `prost` or `codec = Type`")),
            });
            Ok(())
        })?;
    }
    Ok(codec.map(|codec| (codec, functions)))
}
