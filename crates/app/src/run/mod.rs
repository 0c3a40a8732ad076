//! Starting, driving and stopping runs.

pub(crate) mod afresh;
pub(crate) mod assembly;
pub(crate) mod checks;
pub(crate) mod child;
pub mod fleet;
pub mod gate;
pub(crate) mod launch;
pub mod mission;
pub(crate) mod newer;
pub(crate) mod open_files;
pub(crate) mod operation;
pub(crate) mod pass;
pub(crate) mod plan;
pub(crate) mod range;
pub(crate) mod recorder;
pub(crate) mod reserved;
pub(crate) mod sealing;
pub(crate) mod simulation;
pub(crate) mod start;
pub(crate) mod stop;
pub(crate) mod task;
pub(crate) mod workflows;
pub(crate) mod worktree;
