//! Sources, and the ways in which they can fail to end.

use std::time::Duration;

use muleteer_core::{
    Advance, CallId, Fault, FaultKind, Input, Request, RunStatus, Source, StepSpec,
};
use serde_json::Value;

use crate::{Agent, Bed, step};

/// Asks for all its steps at once, and returns their answers.
pub(crate) struct FanOut {
    steps: Vec<StepSpec>,
    answers: Vec<Option<Value>>,
}

impl FanOut {
    pub(crate) fn new(steps: Vec<StepSpec>) -> Self {
        Self { answers: vec![None; steps.len()], steps }
    }
}

impl Source for FanOut {
    fn advance(&mut self, input: Input) -> Advance {
        if let Input::Settle { call, reply, .. } = input {
            self.answers[call.0 as usize] = Some(reply.unwrap_or_default());
        }
        let requests = self.steps.drain(..).zip(0..).map(|(spec, call)| ask(call, spec)).collect();
        let answers: Option<Value> = self.answers.iter().cloned().collect();
        Advance { requests, end: answers.map(Ok) }
    }
}

pub(crate) fn ask(call: u32, spec: StepSpec) -> Request {
    Request::Step { call: CallId(call), spec: spec.into(), flaw: None }
}

/// Makes the same requests whatever it is told, and never ends.
struct Endless(fn(CallId) -> Vec<Request>, u32);

impl Source for Endless {
    fn advance(&mut self, _: Input) -> Advance {
        self.1 += 1;
        Advance { requests: self.0(CallId(self.1)), end: None }
    }
}

fn failure(source: Endless) -> String {
    let view = Bed::new(1).pass(source, Agent(|_, _| async { Ok(Value::Null) }));
    assert_eq!(view.ended, Some(RunStatus::Failed));
    view.error.unwrap().message
}

#[test]
fn an_endless_loop_of_timers_fails() {
    let timers = |call| vec![Request::Timer { call, delay: Duration::ZERO }];
    assert!(failure(Endless(timers, 0)).contains("10000 timers"));
}

#[test]
fn a_cleared_timer_is_not_waited_for() {
    let cleared =
        |call| vec![Request::Timer { call, delay: Duration::MAX }, Request::ClearTimer(call)];
    assert!(failure(Endless(cleared, 0)).contains("can never happen"));
}

#[test]
fn an_attempt_that_cancels_itself_halts_the_run() {
    let agent =
        Agent(|_, _| async { Err(Fault::new(FaultKind::Cancelled, "its program was ended")) });
    let view = Bed::new(1).pass(FanOut::new(vec![step("a", "wide/m")]), agent);
    assert_eq!((view.ended, view.steps[0].attempts.len()), (Some(RunStatus::Failed), 1));
}
