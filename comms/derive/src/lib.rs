//! `#[derive(Record)]`. Programs use it as `rankflow::Record`.

mod ambiguity;
mod fields;
mod plain;
mod shape;
mod sort_key;
mod variants;
mod view;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{DeriveInput, Error, Type, parse_macro_input, parse_quote};

/// Makes a type a record by picking its codec.
///
/// | attribute | codec | the type must be |
/// |---|---|---|
/// | none | field by field | a struct or an enum whose fields are records |
/// | `#[record(plain)]` | `Plain`: received in place, the fastest | `bytemuck::Pod` |
/// | `#[record(serde)]` | `Serde` | `Serialize` and `Deserialize` |
/// | `#[record(prost)]` | `Prost` | a `prost::Message` |
/// | `#[record(codec = Mine)]` | your own | one that `Mine` is a `Codec` for |
///
/// `#[record(view)]` has a `Row` received as a `RowView`, which borrows its text and lists.
/// `#[record(ordered)]` makes it a key that sorts by its fields, as `derive(Ord)` would, with no comparisons.
#[proc_macro_derive(Record, attributes(record))]
pub fn derive_record(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(input).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[derive(Default)]
struct Options {
    /// The codec, and the functions of `Record` that it needs the type to have.
    codec: Option<(Type, TokenStream)>,
    has_view: bool,
    is_ordered: bool,
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let problem =
            "a record owns its data, so use `String` and `Vec`; `#[record(view)]` gives a twin that borrows";
        return Err(Error::new_spanned(lifetime, problem));
    }
    let Options { codec, has_view, is_ordered } = options(&input)?;
    let mut code = if is_ordered { sort_key::by_fields(&input)? } else { sort_key::by_ord(&input) };
    if let Some((codec, functions)) = codec {
        if has_view {
            return Err(Error::new_spanned(
                &input.ident,
                "only a type that is sent field by field has a `view`",
            ));
        }
        let bounds = &mut input.generics.make_where_clause().predicates;
        bounds.push(parse_quote!(Self: 'static));
        bounds.push(parse_quote!(#codec: ::rankflow::codec::Codec<Self>));
        code.extend(record_impl(&input, &codec, &functions));
        return Ok(code);
    }
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::rankflow::codec::Record));
    }
    let view = has_view.then(|| view::twin(&input, format_ident!("{}View", input.ident))).transpose()?;
    code.extend(
        view.iter().filter(|_| is_ordered).map(sort_key::by_fields).collect::<syn::Result<Vec<_>>>()?,
    );
    let record = record_impl(&input, &parse_quote!(Self), &TokenStream::new());
    let codec = fields::codec(&input, view.as_ref().map(|view| &view.ident))?;
    Ok(quote!(#code #view #record #codec))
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

fn options(input: &DeriveInput) -> syn::Result<Options> {
    let mut options = Options::default();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("record")) {
        attribute.parse_nested_meta(|choice| {
            let (word, none) = (choice.path.get_ident().map(ToString::to_string), TokenStream::new());
            match word.as_deref() {
                Some("view") => options.has_view = true,
                Some("ordered") => options.is_ordered = true,
                _ if options.codec.is_some() => return Err(choice.error("a record has one codec")),
                Some("plain") => {
                    options.codec =
                        Some((parse_quote!(::rankflow::codec::Plain), plain::key_functions(input)))
                }
                Some("serde") => {
                    ambiguity::check(input)?;
                    options.codec = Some((parse_quote!(::rankflow::codec::Serde), none));
                }
                Some("prost") => options.codec = Some((parse_quote!(::rankflow::codec::Prost), none)),
                Some("codec") => options.codec = Some((choice.value()?.parse()?, none)),
                _ => {
                    return Err(choice
                        .error("expected `plain`, `serde`, `prost`, `codec = Type`, `view` or `ordered`"));
                }
            }
            Ok(())
        })?;
    }
    Ok(options)
}
