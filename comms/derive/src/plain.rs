//! Plain structs as keys. Their codec sees only bytes, so the struct says where its floats are.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput};

/// The functions `Record::is_canonical` and `Record::canonicalize`.
pub(crate) fn key_functions(input: &DeriveInput) -> TokenStream {
    let Data::Struct(data) = &input.data else { return TokenStream::new() };
    let members = data.fields.members();
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let derived = quote!(::rankflow::codec::derived);
    quote! {
        #[inline]
        #[allow(unused_imports)]
        fn is_canonical() -> bool {
            use #derived::Opaque as _;
            true #(&& <#derived::Field<#types>>::is_canonical())*
        }

        #[inline]
        #[allow(unused_imports)]
        fn canonicalize(bytes: &mut [u8]) -> ::rankflow::Result<()> {
            use #derived::Opaque as _;
            if bytes.len() == ::core::mem::size_of::<Self>() {
                #(<#derived::Field<#types>>::canonicalize(
                    &mut bytes[::core::mem::offset_of!(Self, #members)..][..::core::mem::size_of::<#types>()],
                )?;)*
            }
            ::core::result::Result::Ok(())
        }
    }
}
