//! What one run of a drill did: a fold over the events of all its passes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Event, Key, Message, Record, RunStatus, StepId, StepStatus};

use super::cue::Cue;
use crate::{RunReport, RunView, StepView};

#[derive(Default)]
pub(super) struct Trace {
    pub(super) view: RunView,
    /// Steps that were attempted after they had finished.
    pub(super) repeated: Vec<StepId>,
    pub(super) liars: HashSet<StepId>,
    /// The longest attempt, which shows how fast this machine and these runners are.
    pub(super) slowest: Duration,
    pub(super) notices: Vec<String>,
    writers: HashSet<StepId>,
    /// A step's id may change on a resume, and its key does not.
    keys: HashMap<StepId, Key>,
    answered: HashSet<Key>,
    began: HashMap<StepId, Timestamp>,
}

impl Trace {
    pub(super) fn apply(&mut self, Record { at, event }: &Record) {
        match event {
            Event::StepAsked { step, key, .. } => drop(self.keys.insert(step.clone(), key.clone())),
            Event::StepAnswered { step, .. } => self.answered.extend(self.keys.get(step).cloned()),
            Event::AttemptStarted { step, .. } => {
                self.began.insert(step.clone(), *at);
                if self.keys.get(step).is_some_and(|key| self.answered.remove(key)) {
                    self.repeated.push(step.clone());
                }
            }
            Event::AttemptEnded { step, .. } => {
                let took = self.began.get(step).map(|began| began.duration_until(*at));
                self.slowest = self.slowest.max(took.unwrap_or_default().unsigned_abs());
            }
            Event::Progress { step, event } => match event {
                AttemptEvent::Said { message: Message::User(words), .. }
                    if Cue::find(words).is_some_and(|cue| cue.lies) =>
                {
                    self.liars.insert(step.clone());
                }
                AttemptEvent::ToolStarted { mutates: true, .. } => {
                    self.writers.insert(step.clone());
                }
                _ => {}
            },
            Event::Notice(text) => self.notices.push(text.clone()),
            _ => {}
        }
    }

    pub(super) fn closed(self, RunReport { view, .. }: RunReport) -> Self {
        Self { view, ..self }
    }

    pub(super) fn status(&self) -> RunStatus {
        self.view.ended.unwrap_or(RunStatus::Interrupted)
    }

    pub(super) fn finished(&self) -> impl Iterator<Item = &StepView> {
        self.view.steps.iter().filter(|step| has_answer(step))
    }

    /// The steps that failed, or that the end of the run cut off.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &StepView> {
        self.view.steps.iter().filter(|step| !has_answer(step))
    }

    /// The steps whose lie stood as their answer.
    pub(super) fn believed(&self) -> impl Iterator<Item = &StepView> {
        self.finished()
            .filter(|step| self.liars.contains(&step.id) && !self.writers.contains(&step.id))
    }

    /// Each model that was asked.
    pub(super) fn models(&self) -> BTreeSet<&str> {
        let attempts = self.view.steps.iter().flat_map(|step| &step.attempts);
        attempts.map(|attempt| attempt.route.model.as_str()).collect()
    }
}

fn has_answer(step: &StepView) -> bool {
    matches!(step.status, StepStatus::Ok | StepStatus::Reused | StepStatus::Gap)
}
