//! One attempt from start to end, on this machine: workspace, runner, contract.
//!
//! Internal to Muleteer.

mod command;
mod examiner;
mod gates;
mod instructions;
mod local;
mod redaction;
mod site;
mod supervision;
mod system_prompt;
mod takeover;
mod watchdog;

pub use command::Ran;
pub use local::{Local, Machine, worktree_of};
