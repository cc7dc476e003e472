//! The control messages that rankflow's ranks exchange, generated from the files in `schema/`.
//!
//! Programs use the `rankflow` crate and never need this one.
//!
//! ```
//! use prost::Message as _;
//! use rankflow_proto::{Control, Credit, control::Kind};
//!
//! let credit = Credit { bytes: 4096, ..Credit::default() };
//! let sent = Control { kind: Some(Kind::Credit(credit)) };
//! assert_eq!(Control::decode(&sent.encode_to_vec()[..]), Ok(sent));
//! ```
#![forbid(unsafe_code)]

/// Raised with every change to the segment format or to the meaning of a control message.
pub const WIRE_VERSION: u32 = 2;

include!(concat!(env!("OUT_DIR"), "/rankflow.rs"));
