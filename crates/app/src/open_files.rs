//! How many steps the system's limit on open files leaves room for.

use rustix::process::{Resource, getrlimit};

/// A connection, a supervisor's pipes, and what a tool has open for a moment.
const FOR_EACH_STEP: u64 = 4;

/// The journal, the runtime, and git.
const RESERVE: u64 = 32;

/// As many of `wanted` steps as can run at once, and a notice if that is fewer.
pub(crate) fn room_for(wanted: usize) -> (usize, Option<String>) {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let room = (limit.saturating_sub(RESERVE) / FOR_EACH_STEP).max(1);
    let room = usize::try_from(room).unwrap_or(usize::MAX);
    let notice = (room < wanted).then(|| {
        format!(
            "{limit} open files leave room for {room} steps at once, not {wanted}; `ulimit -n` raises that limit"
        )
    });
    (room.min(wanted), notice)
}
