//! One attempt from start to end, on this machine: workspace, runner, contract.
//!
//! Internal to Muleteer.

mod gates;
mod instructions;
mod local;
mod redaction;
mod supervision;
mod system_prompt;

pub use local::{Local, Machine};
