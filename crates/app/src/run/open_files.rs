//! How many steps the system's limit on open files leaves room for.

use muleteer_core::{Fault, FaultKind, text};
use rustix::process::{Resource, getrlimit};

/// A connection, a supervisor's pipes, and what a tool has open for a moment.
const FILES_PER_STEP: u64 = 4;

/// The journal, the runtime, and git.
const RESERVED_FILES: u64 = 32;

/// Fails if there is no room for even one step.
pub fn check() -> Result<(), Fault> {
    let (limit, least) = (limit(), RESERVED_FILES + FILES_PER_STEP);
    if limit >= least {
        return Ok(());
    }
    let message = format!("only {limit} files may be open at once, and a run needs {least}");
    Err(Fault::new(FaultKind::Workspace, message).hint("raise that limit with `ulimit -n`"))
}

/// As many of `wanted` steps as can run at once, and a notice if that is fewer.
pub(super) fn room_for(wanted: usize) -> (usize, Option<String>) {
    let limit = limit();
    let room = (limit.saturating_sub(RESERVED_FILES) / FILES_PER_STEP).max(1);
    let room = usize::try_from(room).unwrap_or(usize::MAX);
    let notice = (room < wanted).then(|| {
        let room = text::counted(room, "step");
        format!(
            "{limit} open files leave room for {room} at once, not {wanted}; `ulimit -n` raises that limit"
        )
    });
    (room.min(wanted), notice)
}

fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
