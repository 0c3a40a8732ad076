//! The simplest source: one step, whose answer is the result.

use muleteer_core::{Advance, CallId, Input, Request, Source, StepSpec};

pub(crate) struct Task(pub(crate) StepSpec);

impl Source for Task {
    fn advance(&mut self, input: Input) -> Advance {
        match input {
            Input::Start => {
                let step =
                    Request::Step { call: CallId(0), spec: Box::new(self.0.clone()), flaw: None };
                Advance { requests: vec![step], end: None }
            }
            Input::Settle { reply, .. } => Advance { requests: Vec::new(), end: Some(reply) },
        }
    }
}
