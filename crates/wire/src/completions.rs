//! OpenAI Chat Completions, as many servers speak it.

mod calls;
mod reply;
mod request;

pub(crate) use reply::absorb;
pub(crate) use request::encode;

/// The keys of a thought's opaque data: the field that its text came in, and OpenRouter's signed form of it.
const FIELD: &str = "field";
const DETAILS: &str = "details";
