//! The codec of a struct that names none: its fields, one after another.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, parse_quote};

/// Makes the struct its own codec.
pub(crate) fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::rankflow::codec::Record));
    }
    let Data::Struct(data) = &input.data else {
        let advice = "only a struct is sent field by field; add `#[record(serde)]`";
        return Err(syn::Error::new_spanned(&input.ident, advice));
    };
    let members: Vec<_> = data.fields.members().collect();
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let name = &input.ident;
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    let record = crate::record_impl(&input, &parse_quote!(Self), &TokenStream::new());
    let codec = quote!(::rankflow::codec);

    Ok(quote! {
        #record

        #[allow(unused_mut, unused_variables)]
        impl #parameters #codec::Codec<Self> for #name #arguments #bounds {
            type Item = Self;
            type View<'view> = Self;
            const SIZE: ::core::option::Option<usize> =
                #codec::field::fixed_size(&[#(#codec::size_of_record::<#types>()),*]);

            #[inline]
            fn item(value: &Self) -> &Self {
                value
            }

            #[inline]
            fn size(item: &Self) -> ::rankflow::Result<usize> {
                let mut size = 0;
                #(size += #codec::field::size::<#types>(#codec::item(&item.#members))?;)*
                ::core::result::Result::Ok(size)
            }

            #[inline]
            fn encode(item: &Self, mut out: &mut [u8]) -> ::rankflow::Result<()> {
                #(#codec::field::write::<#types>(#codec::item(&item.#members), &mut out)?;)*
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn view(mut bytes: &[u8]) -> ::rankflow::Result<Self> {
                let value = Self {
                    #(#members: #codec::own::<#types>(#codec::field::read::<#types>(&mut bytes)?),)*
                };
                #codec::field::end(bytes)?;
                ::core::result::Result::Ok(value)
            }

            #[inline]
            fn own(view: Self::View<'_>) -> Self {
                view
            }

            #[inline]
            fn is_canonical() -> bool {
                true #(&& <#types as #codec::Record>::is_canonical())*
            }

            #[inline]
            fn canonicalize(mut bytes: &mut [u8]) -> ::rankflow::Result<()> {
                #(#codec::field::canonicalize::<#types>(&mut bytes)?;)*
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn has_none(mut bytes: &[u8]) -> bool {
                false #(|| #codec::field::has_none::<#types>(&mut bytes))*
            }
        }
    })
}
