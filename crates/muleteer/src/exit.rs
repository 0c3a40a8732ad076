//! Exit codes. Programs rely on them.

use std::process::ExitCode;

use muleteer_core::RunStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Exit {
    Ok = 0,
    Failed = 1,
    /// Bad usage, settings or script. Nothing ran.
    Refused = 2,
    Partial = 3,
    Paused = 4,
    Interrupted = 130,
}

impl Exit {
    pub(crate) fn ok_if(is_ok: bool) -> Self {
        if is_ok { Self::Ok } else { Self::Failed }
    }

    /// The first of the two that is not `Ok`.
    pub(crate) fn and(self, next: Self) -> Self {
        if self == Self::Ok { next } else { self }
    }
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
