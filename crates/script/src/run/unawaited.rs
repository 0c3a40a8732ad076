//! Tells a step whose `await` was forgotten from one that a script leaves behind on purpose.
//!
//! A step is left on purpose if something waits for it, and it has lost a race: a `Promise.race` or
//! `Promise.any` ended, a `Promise.all` failed, or a timer fired while it ran.

use std::collections::BTreeMap;

use muleteer_core::CallId;

/// The frame of `new Promise`, with which a script may write a race of its own.
const EXECUTOR_FRAME: &str = "at Promise (native)";

/// The steps and timers that have not ended.
#[derive(Default)]
pub(super) struct OpenCalls {
    calls: BTreeMap<CallId, OpenCall>,
    races_ended: u64,
    calls_ended: u64,
    /// The script is continuing from a call that had lost a race.
    follows_a_loser: bool,
}

struct OpenCall {
    /// Where the step was asked for. A timer has none.
    stack: Option<String>,
    is_awaited: bool,
    races_ended_before: u64,
    /// Present if the call is known to be in a race, which it loses if any other call ends first.
    calls_ended_before: Option<u64>,
}

impl OpenCalls {
    pub(super) fn begin(&mut self, call: CallId, stack: Option<&str>) {
        let is_racing = self.follows_a_loser || stack.is_some_and(|it| it.contains(EXECUTOR_FRAME));
        let open = OpenCall {
            stack: stack.map(str::to_owned),
            is_awaited: false,
            races_ended_before: self.races_ended,
            calls_ended_before: is_racing.then_some(self.calls_ended),
        };
        self.calls.insert(call, open);
    }

    pub(super) fn awaited(&mut self, call: CallId) {
        self.calls.entry(call).and_modify(|open| open.is_awaited = true);
    }

    pub(super) fn race_ended(&mut self) {
        self.races_ended += 1;
    }

    pub(super) fn clear(&mut self, timer: CallId) {
        self.calls.remove(&timer);
    }

    pub(super) fn end(&mut self, call: CallId) {
        let Some(open) = self.calls.remove(&call) else { return };
        self.follows_a_loser = self.has_lost(&open);
        self.calls_ended += 1;
        self.races_ended += u64::from(open.stack.is_none());
    }

    /// The steps that were not left on purpose, each with its stack.
    pub(super) fn forgotten(&self) -> impl Iterator<Item = (CallId, &str)> {
        (self.calls.iter())
            .filter(|(_, open)| !(open.is_awaited && self.has_lost(open)))
            .filter_map(|(&call, open)| Some((call, open.stack.as_deref()?)))
    }

    fn has_lost(&self, open: &OpenCall) -> bool {
        open.races_ended_before < self.races_ended
            || open.calls_ended_before.is_some_and(|before| before < self.calls_ended)
    }
}
