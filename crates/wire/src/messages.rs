//! Anthropic Messages.

mod reply;
mod request;

pub(crate) use reply::absorb;
pub(crate) use request::{CacheControl, encode};

/// The keys of a thought's opaque data. The signature is always there, if only as an empty string.
const SIGNATURE: &str = "signature";
const REDACTED: &str = "redacted";
