//! Internal to Muleteer: every tool that an agent can call, once, for all runners.
//!
//! A tool is one row of the catalog: a spec, and a function that parses arguments into a job. The
//! [`Toolbox`] takes each job through the gate and into the journal before it runs.

mod arguments;
mod bash;
mod bound;
mod catalog;
mod disk;
mod edit;
mod encoding;
mod env;
mod job;
mod judge;
mod lines;
mod mcp;
mod offer;
mod read;
mod resources;
mod search;
mod seen;
mod skill;
mod spawn;
mod todo;
mod toolbox;
mod web;
mod write;

pub use catalog::canonical_name;
pub use judge::judge;
pub use offer::ToolWarning;
pub use resources::ToolResources;
pub use toolbox::{Toolbox, ToolboxSetup};
