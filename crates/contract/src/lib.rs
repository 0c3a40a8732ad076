//! What counts as a finished step. An agent's word is a claim until this crate has checked it.
//!
//! [`review`] judges the conversation: has an answer been delivered? A [`Contract`] then judges the
//! disk. It comes from a prompt's markers or from the `contract` option.
//!
//! Internal to Muleteer.

mod bases;
mod checks;
mod claim;
mod contract;
mod fenced;
mod hooks;
mod inspect;
mod json;
mod markers;
mod option;
mod reroot;
mod review;
mod schema;
mod site;

pub use bases::Bases;
pub use contract::{Contract, Rigour};
pub use reroot::Reroot;
pub use review::{DELIVERY_TOOL, MAX_INVALID_DELIVERIES, Verdict, review};
pub use schema::Schema;
pub use site::{CheckFailure, Site};
