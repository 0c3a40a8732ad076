//! The workflow dialect: finding, checking and running `.claude/workflows/*.js`. Internal to Muleteer.
//!
//! A [`Library`] finds a [`Workflow`] and checks it without running any of it. A [`Script`] runs
//! one in QuickJS as a [`Source`](muleteer_core::Source) of steps. A script has no clock and no
//! files, so the same inputs always give the same requests.

mod agents;
mod extensions;
mod front_matter;
mod library;
mod load;
mod plugin;
mod run;
mod skills;

pub use extensions::Extensions;
pub use library::Library;
pub use load::{Meta, Workflow};
pub use run::{Limits, STACK_BYTES, Script, Setup};
pub use skills::Skill;
