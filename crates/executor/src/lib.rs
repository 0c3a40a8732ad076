//! One attempt from start to end, on this machine: workspace, runner, contract.
//!
//! Internal to Muleteer.

mod command;
mod dependencies;
mod examiner;
mod gates;
mod instructions;
mod local;
mod machine;
mod redaction;
mod site;
mod supervision;
mod system_prompt;
mod takeover;
mod watchdog;
pub mod worktree;

pub use command::CommandOutcome;
pub use local::LocalExecutor;
pub use machine::Machine;
pub use supervision::missed_contract_note;
