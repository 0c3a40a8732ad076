//! What counts as a finished step. An agent's word is a claim until this crate has checked it.
//!
//! Internal to Muleteer.

mod fenced;
mod review;
mod schema;

pub use review::{DELIVERY_TOOL, MAX_INVALID_DELIVERIES, Verdict, invalid_deliveries, review};
pub use schema::Schema;
