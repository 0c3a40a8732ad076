//! What counts as a finished step. An agent's word is a claim until this crate has checked it.
//!
//! [`answer_status`] judges the conversation: has an answer been delivered? A [`Contract`] then judges the
//! disk. It comes from a prompt's markers or from the `contract` option.
//!
//! Internal to Muleteer.

mod attempt;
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
mod sample;
mod schema;
mod site;

pub use attempt::{Attempt, Executor, ParsedSpec};
pub use bases::Bases;
pub use contract::{Contract, Strictness};
pub use reroot::Reroot;
pub use review::{AnswerStatus, DELIVERY_TOOL, MAX_INVALID_DELIVERIES, answer_status};
pub use sample::sample;
pub use schema::Schema;
pub use site::{CheckFailure, ContractIo};
