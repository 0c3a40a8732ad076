//! Experiments on the user's setup. Each works in temporary folders, and leaves the project as it is.
//!
//! Internal to Muleteer.

pub mod drill;
pub mod gate_test;
pub mod parity;
