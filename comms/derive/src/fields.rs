//! The codec of a type that names none: an enum's tag, and then the fields, one after another.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::{Data, DeriveInput, Ident};

use crate::variants::Variant;

/// Makes the type its own codec. It is received as `view`, or else as itself.
pub(crate) fn codec(input: &DeriveInput, view: Option<&Ident>) -> syn::Result<TokenStream> {
    let (variants, name, codec) = (Variant::all(input)?, &input.ident, quote!(::rankflow::codec));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    let is_enum = matches!(input.data, Data::Enum(_));
    // A struct has no tag, and `Tag` then writes and reads nothing.
    let tag = if is_enum { variants.len() } else { 0 };
    let tag = quote!(#codec::derived::Tag::<#tag>);
    let arms = |arm: &dyn Fn(&Variant<'_>, &[Ident], Literal) -> TokenStream| -> Vec<_> {
        let arm = |(at, variant): (_, &Variant<'_>)| {
            arm(variant, &variant.variables("field"), Literal::usize_unsuffixed(at))
        };
        variants.iter().enumerate().map(arm).collect()
    };
    let fixed_sizes = arms(
        &|Variant { types, .. }, _, _| quote!(#codec::field::fixed_size(&[#(#codec::size_of_record::<#types>()),*])),
    );
    let sizes = arms(&|variant @ Variant { types, .. }, fields, _| {
        let pattern = variant.with(name, fields);
        quote!(#pattern => 0 #(+ #codec::field::size::<#types>(#codec::item::<#types>(#fields))?)*)
    });
    let heaps = arms(&|variant @ Variant { types, .. }, fields, _| {
        let pattern = variant.with(name, fields);
        quote!(#pattern => 0 #(+ #codec::heap::<#types>(#fields))*)
    });
    let writes = arms(&|variant @ Variant { types, .. }, fields, number| {
        let pattern = variant.with(name, fields);
        quote!(#pattern => {
            #tag::write(#number, &mut out)?;
            #(#codec::field::write::<#types>(#codec::item::<#types>(#fields), &mut out)?;)*
        })
    });
    let reads = arms(&|variant @ Variant { types, .. }, fields, number| {
        let value = view.map_or_else(|| owned(name, variant, fields), |view| variant.with(view, fields));
        quote!(#number => {
            #(let #fields = #codec::field::read::<#types>(&mut bytes)?;)*
            #tag::end(<Self as #codec::Codec<Self>>::SIZE, bytes)?;
            #value
        })
    });
    let refills = arms(&|variant @ Variant { types, .. }, fields, number| {
        let pattern = variant.with(name, fields);
        quote!((#number, #pattern) => { #(#codec::field::refill::<#types>(#fields, &mut bytes)?;)* })
    });
    let canonicalizations = arms(
        &|Variant { types, .. }, _, number| quote!(#number => { #(#codec::field::canonicalize::<#types>(&mut bytes)?;)* }),
    );
    let nones = arms(
        &|Variant { types, .. }, _, number| quote!(Ok(#number) => false #(|| #codec::field::has_none::<#types>(&mut bytes))*),
    );
    let all_types = variants.iter().flat_map(|variant| &variant.types);
    let of_view = match view {
        Some(view) => {
            let owns = arms(&|variant, fields, _| {
                let (pattern, value) = (variant.with(view, fields), owned(name, variant, fields));
                quote!(#pattern => #value)
            });
            let generics = crate::view::generics(input);
            let (_, arguments, _) = generics.split_for_impl();
            quote! {
                type View<'view> = #view #arguments;

                #[inline(always)]
                fn own(view: <Self as #codec::Codec<Self>>::View<'_>) -> Self {
                    match view { #(#owns,)* }
                }
            }
        }
        None => quote! {
            type View<'view> = Self;

            #[inline]
            fn own(view: <Self as #codec::Codec<Self>>::View<'_>) -> Self {
                view
            }

            #[inline]
            fn view_into<'view>(view: &mut Self, bytes: &'view [u8]) -> ::rankflow::Result<()> {
                #codec::refill(view, bytes)
            }
        },
    };
    let size = quote!(<Self as #codec::Codec<Self>>::SIZE);

    Ok(quote! {
        #[allow(unused_mut, unused_variables, unreachable_patterns, clippy::all, clippy::pedantic)]
        impl #parameters #codec::Codec<Self> for #name #arguments #bounds {
            type Item = Self;
            const SIZE: ::core::option::Option<usize> = #tag::fixed_size(&[#(#fixed_sizes),*]);

            #of_view

            #[inline]
            fn item(value: &Self) -> &Self {
                value
            }

            #[inline]
            fn size(item: &Self) -> ::rankflow::Result<usize> {
                ::core::result::Result::Ok(match #size {
                    ::core::option::Option::Some(size) => size,
                    ::core::option::Option::None => #tag::SIZE + match item { #(#sizes,)* },
                })
            }

            #[inline]
            fn encode(item: &Self, mut out: &mut [u8]) -> ::rankflow::Result<()> {
                #tag::pad(#size, out);
                match item { #(#writes)* }
                ::core::result::Result::Ok(())
            }

            // Inlined, a field that the caller does not use is never built.
            #[inline(always)]
            fn view(mut bytes: &[u8]) -> ::rankflow::Result<<Self as #codec::Codec<Self>>::View<'_>> {
                ::core::result::Result::Ok(match #tag::read(&mut bytes)? { #(#reads)* _ => ::core::unreachable!() })
            }

            #[inline]
            fn refill(value: &mut Self, excerpt: #codec::Excerpt<'_>) -> ::rankflow::Result<()> {
                let mut bytes = excerpt.bytes;
                match (#tag::read(&mut bytes)?, value) {
                    #(#refills)*
                    (_, value) => return #codec::decode(excerpt.bytes).map(|other| *value = other),
                }
                #tag::end(#size, bytes)
            }

            #[inline]
            fn heap(value: &Self) -> usize {
                match value { #(#heaps,)* }
            }

            #[inline]
            fn is_canonical() -> bool {
                true #(&& <#all_types as #codec::Record>::is_canonical())*
            }

            #[inline]
            fn canonicalize(bytes: &mut [u8]) -> ::rankflow::Result<()> {
                let number = #tag::read(&mut &*bytes)?;
                let mut bytes = &mut bytes[#tag::SIZE..];
                match number { #(#canonicalizations)* _ => {} }
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn has_none(mut bytes: &[u8]) -> bool {
                use ::core::result::Result::Ok;
                match #tag::read(&mut bytes) { #(#nones,)* _ => false }
            }
        }
    })
}

/// The value, made of the views in `fields`. If a panic could drop a field, the compiler would
/// have to build it even where nothing uses it.
fn owned(name: &Ident, variant @ Variant { types, .. }: &Variant<'_>, fields: &[Ident]) -> TokenStream {
    let kept = quote!(::core::mem::ManuallyDrop);
    let value = variant.with(name, fields.iter().map(|field| quote!(#kept::into_inner(#field))));
    quote!({
        #(let #fields = #kept::new(::rankflow::codec::own::<#types>(#fields));)*
        #value
    })
}
