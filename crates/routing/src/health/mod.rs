//! What is known to be wrong with routes and providers, shared by every run on this machine.

mod board;
mod store;

pub use board::{Board, Scope, Standing, Throttle, Trouble, Urgency};
pub use store::Health;
