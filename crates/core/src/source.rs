//! Where steps come from: a script, a task or a mission.

use std::time::Duration;

use serde_json::Value;

use crate::{Fault, Route, StepId, StepSpec};

/// A program that asks for steps and is told their answers, one at a time.
///
/// It must be deterministic: the same inputs in the same order give the same requests. Resume
/// rests on that, unless the source [records](Request::Record) its own state.
pub trait Source {
    /// Takes one input, and runs until it can do nothing more without another.
    ///
    /// Never called again after it has returned an [`Advance::end`].
    fn advance(&mut self, input: Input) -> Advance;

    /// Called as an attempt at `step` starts on `route`.
    fn attempted(&mut self, _step: &StepId, _route: &Route) {}
}

/// A source's own name for one of its requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// Always first, and only once.
    Start,
    /// A step, timer or chore has ended.
    Settle {
        call: CallId,
        /// Null for a timer.
        reply: Reply,
        /// What `budget.spent()` gives from now on.
        spent: u64,
    },
}

/// What a call gives, or what it throws.
pub type Reply = Result<Value, Fault>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advance {
    /// In the order in which they were made.
    pub requests: Vec<Request>,
    /// The source's result or failure, once it has ended.
    pub end: Option<Result<Value, Fault>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Step {
        call: CallId,
        /// As much of the request as made sense.
        spec: Box<StepSpec>,
        /// Why the step cannot run, such as an unknown agent type. A run throws this; a plan lists it.
        flaw: Option<Fault>,
    },
    /// Show a step that an earlier pass answered as part of this pass. It is not settled again.
    ///
    /// Of `spec`, only the [fixed key](crate::StepOptions::fixed_key) and what is displayed are read.
    Recall {
        call: CallId,
        spec: Box<StepSpec>,
    },
    /// Have code do something that takes time, such as a merge. A resume does not remember it.
    Chore {
        call: CallId,
        /// In a form that only the source and its chores know.
        chore: Value,
    },
    /// Journal a fact of a mission, before anything that is asked after it is done.
    Record(Value),
    /// End the pass as paused, since the source waits for the user.
    Pause(Fault),
    /// Settle `call` with null after `delay`.
    Timer {
        call: CallId,
        delay: Duration,
    },
    /// Forget a timer that has not fired.
    ClearTimer(CallId),
    /// Pass or reject the work of a step that has been settled. A verdict that is repeated, as on
    /// a resume, is recorded once.
    Judge {
        call: CallId,
        passed: bool,
    },
    Phase(String),
    Log(String),
    /// Something that the user should know, such as a doubtful line in an agent's file.
    Notice(String),
    /// `parallel` or `pipeline` turned this exception into null.
    Swallowed(Fault),
    /// The source is about to return, and has forgotten to wait for these steps.
    Unawaited {
        /// In the order in which they were asked for.
        calls: Vec<CallId>,
        /// Says where, and what to do. The engine adds the names of the steps.
        fault: Fault,
    },
}
