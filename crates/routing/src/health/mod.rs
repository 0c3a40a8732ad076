//! What is known to be wrong with routes and providers, shared by every run on this machine.

mod board;
mod store;

pub use board::{Board, ProbePolicy, RouteFailure, Scope, Standing, Throttle};
pub use store::Health;
