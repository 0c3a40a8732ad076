//! Decides when a running script must stop.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Instant;

use muleteer_core::{Fault, FaultKind};

use super::Limits;

/// The most steps, timers and log lines in one advance.
pub(super) const MAX_REQUESTS: usize = 50_000;

/// The most waits in a row, each begun when the last one ended, with no step running.
pub(super) const MAX_IDLE_WAITS: u32 = 10_000;

/// Why a script is stopped. A script cannot catch any of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReason {
    /// The script has returned or thrown, and its pending work is dropped.
    Ended,
    Cancelled,
    TimeLimit,
    Memory,
    TooManyRequests,
    Idle,
}

/// Shared with the allocator and the interrupt handler, which may run at any moment.
pub(super) struct Guard {
    pub(super) limits: Limits,
    interrupted: Rc<dyn Fn() -> bool + Send>,
    busy_since: Cell<Option<Instant>>,
    stop: OnceCell<StopReason>,
}

impl Guard {
    pub(super) fn new(limits: Limits, interrupted: Rc<dyn Fn() -> bool + Send>) -> Self {
        Self { limits, interrupted, busy_since: Cell::new(None), stop: OnceCell::new() }
    }

    pub(super) fn restart_clock(&self) {
        self.busy_since.set(Some(Instant::now()));
    }

    /// The first reason is the one that counts.
    pub(super) fn stop(&self, reason: StopReason) {
        self.stop.get_or_init(|| reason);
    }

    pub(super) fn reason(&self) -> Option<StopReason> {
        self.stop.get().copied()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.reason().is_some()
    }

    /// Checks the time limit and for an interruption, and returns whether the script must stop.
    pub(super) fn poll(&self) -> bool {
        let Some(busy_since) = self.busy_since.get() else { return false };
        if (self.interrupted)() {
            self.stop(StopReason::Cancelled);
        } else if busy_since.elapsed() > self.limits.busy {
            self.stop(StopReason::TimeLimit);
        }
        self.is_stopped()
    }

    /// Why the script was stopped before its end, if it was.
    pub(super) fn fault(&self) -> Option<Fault> {
        let (busy, mebibytes) = (self.limits.busy.as_secs_f64(), self.limits.memory_bytes >> 20);
        let (message, hint) = match self.reason()? {
            StopReason::Ended => return None,
            StopReason::Cancelled => {
                return Some(Fault::new(FaultKind::Cancelled, "the script was stopped"));
            }
            StopReason::TimeLimit => (
                format!(
                    "the script reached its time limit: it ran for {busy} s without awaiting a step or a timer"
                ),
                "look for an endless loop, or a regular expression that backtracks",
            ),
            StopReason::Memory => (
                format!("the script ran out of memory: the limit is {mebibytes} MiB"),
                "look for a loop that keeps adding to an array or a string, and keep large data in files",
            ),
            StopReason::TooManyRequests => (
                format!(
                    "the script asked for too much without waiting: the limit is {MAX_REQUESTS} steps, timers and \
                     log lines, or {mebibytes} MiB of them in memory"
                ),
                "look for an endless loop, or a missing `await`",
            ),
            StopReason::Idle => (
                format!(
                    "the script reached its limit of {MAX_IDLE_WAITS} waits in a row with no step running"
                ),
                "look for an endless loop around a timer, or around an `agent()` call that always throws",
            ),
        };
        Some(Fault::new(FaultKind::Script, message).hint(hint))
    }
}
