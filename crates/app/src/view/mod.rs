//! Read-only views of runs.

pub(crate) mod document;
pub(crate) mod follow;
pub(crate) mod log;
pub mod report;
pub(crate) mod runs;
pub mod stats;
pub(crate) mod watch;
