//! Internal to Muleteer: every tool that an agent can call, once, for all runners.
//!
//! A tool is one row of the catalog: a spec, and a function that parses arguments into a job. The
//! [`Toolbox`] takes each job through the gate and into the journal before it runs.

mod arguments;
mod bash;
mod catalog;
mod disk;
mod edit;
mod job;
mod read;
mod search;
mod secrets;
mod tokens;
mod toolbox;
mod write;

pub use catalog::{STRUCTURED_OUTPUT, own_name, warnings};
pub use secrets::Secrets;
pub use toolbox::{Setup, Toolbox, judge};
