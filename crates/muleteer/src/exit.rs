//! Exit codes. Programs rely on them.

use std::process::ExitCode;

use muleteer_core::RunStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Ok = 0,
    Failed = 1,
    /// Bad usage, settings or script. Nothing ran.
    Refused = 2,
    Partial = 3,
    Paused = 4,
    Interrupted = 130,
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Ok | RunStatus::Running => Self::Ok,
            RunStatus::Failed => Self::Failed,
            RunStatus::Partial => Self::Partial,
            RunStatus::Paused => Self::Paused,
            RunStatus::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
