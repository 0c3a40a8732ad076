//! Keeps the secrets that a script holds out of the journal.

use muleteer_core::{Advance, Input, Request, Route, Secrets, Source, StepId};

use crate::run::sealing::Sealer;

/// A source whose labels, logs and result hold no secret. Its prompts are left as they are.
pub(crate) struct Discreet {
    pub(crate) source: Box<dyn Source>,
    pub(crate) secrets: Secrets,
    pub(crate) sealer: Sealer,
}

impl Source for Discreet {
    fn advance(&mut self, input: Input) -> Advance {
        let (mut advance, secrets) = (self.source.advance(input), &self.secrets);
        for request in &mut advance.requests {
            match request {
                Request::Phase(text) | Request::Log(text) | Request::Notice(text) => {
                    secrets.scrub(text)
                }
                Request::Swallowed(fault)
                | Request::Pause(fault)
                | Request::Unawaited { fault, .. } => secrets.scrub(&mut fault.message),
                Request::Record(fact) => *fact = self.sealer.seal_fact(fact.take(), secrets),
                Request::Step { spec, .. } => {
                    spec.label
                        .iter_mut()
                        .chain(&mut spec.phase)
                        .chain(&mut spec.role)
                        .for_each(|text| secrets.scrub(text));
                    // Without a label, the start of the prompt would name the step.
                    if spec.label.is_none() && secrets.are_in(&spec.prompt) {
                        spec.label = Some(muleteer_core::text::headline(
                            &secrets.redact(spec.prompt_text()),
                            40,
                        ));
                    }
                }
                Request::Timer { .. }
                | Request::ClearTimer(_)
                | Request::Judge { .. }
                | Request::Recall { .. }
                | Request::Chore { .. } => {}
            }
        }
        match &mut advance.end {
            Some(Ok(result)) => secrets.scrub_json(result),
            Some(Err(fault)) => secrets.scrub(&mut fault.message),
            None => {}
        }
        advance
    }

    fn attempted(&mut self, step: &StepId, route: &Route) {
        self.source.attempted(step, route);
    }
}
