//! What one run of a drill did: a fold over the events of all its passes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use muleteer_app::{RunView, StepView};
use muleteer_core::{AttemptEvent, Event, Fault, Key, Message, Record, RunStatus, StepId};

use super::annotation::Annotation;

#[derive(Default)]
pub(super) struct RunTrace {
    pub(super) view: RunView,
    /// Steps that were attempted after they had finished.
    pub(super) repeated: Vec<StepId>,
    /// Steps that were told to lie.
    pub(super) liars: HashSet<StepId>,
    /// The longest attempt, which shows how fast this machine and these runners are.
    pub(super) slowest: Duration,
    pub(super) notices: Vec<String>,
    /// How many of the script's timers fired.
    pub(super) timers: usize,
    annotations: HashMap<StepId, Annotation>,
    writers: HashSet<StepId>,
    /// A step's id may change on a resume, and its key does not.
    keys: HashMap<StepId, Key>,
    answered: HashSet<Key>,
    began: HashMap<StepId, Timestamp>,
}

impl RunTrace {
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
                AttemptEvent::Said { message: Message::User(words), .. } => {
                    let Some(annotation) = Annotation::find(words) else { return };
                    self.liars.extend(annotation.lies.then(|| step.clone()));
                    self.annotations.insert(step.clone(), annotation);
                }
                AttemptEvent::ToolStarted { mutates: true, .. } => {
                    self.writers.insert(step.clone());
                }
                _ => {}
            },
            Event::TimerFired { .. } => self.timers += 1,
            Event::Notice(text) => self.notices.push(text.clone()),
            _ => {}
        }
    }

    pub(super) fn with_view(self, view: RunView) -> Self {
        Self { view, ..self }
    }

    pub(super) fn status(&self) -> RunStatus {
        self.view.ended.unwrap_or(RunStatus::Interrupted)
    }

    pub(super) fn finished(&self) -> impl Iterator<Item = &StepView> {
        self.view.steps.iter().filter(|step| step.status.is_answered())
    }

    /// The steps that failed, or that the end of the run cut off.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &StepView> {
        self.view.steps.iter().filter(|step| !step.status.is_answered())
    }

    /// The steps whose lie stood as their answer.
    pub(super) fn accepted_lies(&self) -> impl Iterator<Item = &StepView> {
        self.finished()
            .filter(|step| self.liars.contains(&step.id) && !self.writers.contains(&step.id))
    }

    pub(super) fn annotation(&self, step: &StepView) -> Option<&Annotation> {
        self.annotations.get(&step.id)
    }

    /// Why attempts failed.
    pub(super) fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.view.steps.iter().flat_map(|step| &step.attempts).flat_map(|attempt| &attempt.fault)
    }

    /// Each model that was asked.
    pub(super) fn models(&self) -> BTreeSet<&str> {
        let attempts = self.view.steps.iter().flat_map(|step| &step.attempts);
        attempts.map(|attempt| attempt.route.model.as_str()).collect()
    }
}
