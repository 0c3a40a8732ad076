//! One attempt from start to end, on this machine: workspace, runner, contract.
//!
//! Internal to Muleteer.

mod instructions;
mod local;
mod supervision;
mod system_prompt;

pub use local::{Local, Machine};
