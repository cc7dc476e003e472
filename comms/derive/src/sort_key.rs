//! A derived type as a key to sort by.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, parse_quote};

use crate::variants::{Variant, names};

/// Its `Ord`, if it has one. That may be written by hand, so its fields say nothing of it.
pub(crate) fn by_ord(input: &DeriveInput) -> TokenStream {
    let (name, mut generics) = (&input.ident, input.generics.clone());
    // With the `for`, a bound that does not hold is an error only where it is needed.
    generics.make_where_clause().predicates.push(parse_quote!(for<'any> Self: ::core::cmp::Ord));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        impl #parameters ::rankflow::codec::SortKey for #name #arguments #bounds {
            #[inline]
            fn order(&self, other: &Self) -> ::core::cmp::Ordering {
                ::core::cmp::Ord::cmp(self, other)
            }
        }
    }
}

/// The order that `derive(Ord)` would give: by variant, and then field by field.
pub(crate) fn by_fields(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (variants, name, codec) = (Variant::all(input)?, &input.ident, quote!(::rankflow::codec));
    let (types, mut generics) =
        (Vec::from_iter(variants.iter().flat_map(|variant| &variant.types)), input.generics.clone());
    if let Some(field) = types.iter().find(|field| names(field, "Self") || names(field, &name.to_string())) {
        let problem = "a type that holds itself cannot be `ordered`; derive `Ord` in its place";
        return Err(Error::new_spanned(field, problem));
    }
    let bounds = types.iter().map(|field| -> syn::WherePredicate { parse_quote!(#field: #codec::SortKey) });
    generics.make_where_clause().predicates.extend(bounds);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let tag_bytes = match &input.data {
        Data::Enum(data) if data.variants.iter().any(|variant| variant.discriminant.is_some()) => {
            let problem =
                "`ordered` goes by the order of the variants, and `Ord` by their numbers; remove one of them";
            return Err(Error::new_spanned(name, problem));
        }
        Data::Enum(_) if types.is_empty() => Some(quote!(#codec::KeyBytes::Exactly(2))),
        Data::Enum(_) => Some(quote!(#codec::KeyBytes::Varying)),
        _ => None,
    };
    let (mut tags, mut orders, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for (tag, variant) in (0_u16..).zip(&variants) {
        let [ours, theirs] = ["our", "their"].map(|prefix| variant.variables(prefix));
        let (left, right, written) =
            (variant.with(name, &ours), variant.with(name, &theirs), tag_bytes.iter().map(|_| tag));
        tags.push(quote!(#left => #tag));
        orders.push(quote! {
            (#left, #right) => ::core::cmp::Ordering::Equal #(.then_with(|| #codec::SortKey::order(#ours, #theirs)))*
        });
        writes.push(quote!(#left => {
            #(#codec::SortKey::write_key(&#written, flip, out);)*
            #(#codec::SortKey::write_key(#ours, flip, out);)*
        }));
    }
    let tag_bytes = tag_bytes.iter();
    Ok(quote! {
        #[allow(unused_variables, unreachable_patterns, clippy::all, clippy::pedantic)]
        impl #parameters #codec::SortKey for #name #arguments #bounds {
            const BYTES: #codec::KeyBytes =
                #codec::KeyBytes::of_all(&[#(#tag_bytes,)* #(<#types as #codec::SortKey>::BYTES),*]);

            #[inline]
            fn order(&self, other: &Self) -> ::core::cmp::Ordering {
                let tag = |value: &Self| match value { #(#tags,)* };
                match (self, other) { #(#orders,)* _ => ::core::cmp::Ord::cmp(&tag(self), &tag(other)) }
            }

            #[inline]
            fn write_key(&self, flip: u8, out: &mut impl ::core::iter::Extend<u8>) {
                match self { #(#writes)* }
            }
        }
    })
}
