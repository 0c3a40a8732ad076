//! Everything that users read. Results go to stdout, and progress to stderr.

mod fault;
mod figures;
pub(crate) mod log;
mod output;
mod paint;
pub(crate) mod plan;
mod progress;
pub(crate) mod run;
mod table;
mod tree;

pub(crate) use output::Output;
pub(crate) use progress::Progress;
