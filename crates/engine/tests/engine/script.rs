//! Sources that are written as async functions, much as a workflow is.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::FutureExt as _;
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, join_all};
use muleteer_core::{Advance, CallId, Input, Reply, Request, Source, StepSpec};
use serde_json::Value;

use crate::step;

/// The hooks that a test's source calls.
#[derive(Default)]
pub(crate) struct Script {
    requests: RefCell<Vec<Request>>,
    open: RefCell<HashMap<CallId, oneshot::Sender<Reply>>>,
    calls: Cell<u32>,
    pub(crate) spent: Cell<u64>,
}

impl Script {
    pub(crate) fn request(&self, request: Request) {
        self.requests.borrow_mut().push(request);
    }

    /// Makes the request at once, whether or not its reply is ever awaited.
    pub(crate) fn call(
        &self,
        request: impl FnOnce(CallId) -> Request,
    ) -> (CallId, LocalBoxFuture<'static, Reply>) {
        let call = CallId(self.calls.replace(self.calls.get() + 1));
        let (sender, reply) = oneshot::channel();
        self.open.borrow_mut().insert(call, sender);
        self.request(request(call));
        (call, reply.map(Result::unwrap).boxed_local())
    }

    pub(crate) fn run(&self, spec: StepSpec) -> LocalBoxFuture<'static, Reply> {
        self.call(|call| Request::Step { call, spec: spec.into(), flaw: None }).1
    }

    pub(crate) fn agent(&self, prompt: &str) -> LocalBoxFuture<'static, Reply> {
        self.run(step(prompt))
    }

    pub(crate) fn timer(&self, delay: Duration) -> (CallId, LocalBoxFuture<'static, Reply>) {
        self.call(|call| Request::Timer { call, delay })
    }

    /// Runs `steps` at once. A step that throws gives null.
    pub(crate) async fn parallel(&self, steps: impl IntoIterator<Item = StepSpec>) -> Value {
        let replies = join_all(steps.into_iter().map(|spec| self.run(spec))).await;
        replies.into_iter().map(Result::unwrap_or_default).collect()
    }
}

struct ScriptSource<'a> {
    script: Rc<Script>,
    body: LocalBoxFuture<'a, Reply>,
}

impl Source for ScriptSource<'_> {
    fn advance(&mut self, input: Input) -> Advance {
        if let Input::Settle { call, reply, spent } = input {
            self.script.spent.set(spent);
            let _ = self.script.open.borrow_mut().remove(&call).unwrap().send(reply);
        }
        let end = match self.body.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(end) => Some(end),
            Poll::Pending => None,
        };
        Advance { requests: self.script.requests.take(), end }
    }
}

pub(crate) fn script<'a>(body: impl AsyncFnOnce(&Script) -> Reply + 'a) -> Box<dyn Source + 'a> {
    let script = Rc::new(Script::default());
    let hooks = script.clone();
    Box::new(ScriptSource { script, body: async move { body(&hooks).await }.boxed_local() })
}

/// Returns the answer of its one step.
pub(crate) fn single(spec: StepSpec) -> Box<dyn Source> {
    script(async move |s| s.run(spec).await)
}

/// Runs `steps` one after another, and returns their answers. A step that throws gives null.
pub(crate) fn in_turn(steps: impl IntoIterator<Item = StepSpec>) -> Box<dyn Source> {
    let steps = Vec::from_iter(steps);
    script(async move |s| {
        let mut answers = Vec::new();
        for spec in steps {
            answers.push(s.run(spec).await.unwrap_or_default());
        }
        Ok(answers.into())
    })
}

/// Runs `steps` at once, and returns their answers.
pub(crate) fn together(steps: impl IntoIterator<Item = StepSpec>) -> Box<dyn Source> {
    let steps = Vec::from_iter(steps);
    script(async move |s| Ok(s.parallel(steps).await))
}

/// Runs `step 0`, `step 1` and so on at once.
pub(crate) fn fan_out(count: usize) -> Box<dyn Source> {
    together((0..count).map(|number| step(&format!("step {number}"))))
}
