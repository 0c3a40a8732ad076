//! What earlier passes of a run left for the next one: a fold over their events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use muleteer_core::{AttemptEvent, Event, FaultKind, Key, Message, StepId, Usage};
use serde_json::Value;

/// The answers that need not be paid for again, and the conversations that can be continued.
#[derive(Debug, Default)]
pub struct Saved {
    answers: HashMap<Key, SavedAnswer>,
    unfinished: HashMap<Key, Unfinished>,
    /// The steps of the pass being read.
    keys: HashMap<StepId, Key>,
    /// What that pass has taken up or produced, and so what a discard spares.
    current: HashSet<Key>,
    finished: u64,
    passes: u32,
    outlay: Outlay,
}

/// A step's answer, or a timer's firing.
#[derive(Clone, Debug)]
pub(crate) struct SavedAnswer {
    /// Its place in the order in which answers first reached the source.
    pub(crate) order: u64,
    pub(crate) answer: Arc<Value>,
    pub(crate) spent: u64,
}

/// A step that was cut off, or lost to its provider.
#[derive(Debug, Default)]
pub(crate) struct Unfinished {
    pub(crate) history: Vec<Message>,
    /// Output tokens that `budget.spent()` has not yet counted.
    pub(crate) output_tokens: u64,
}

/// What a run's limits count. A request with no known price does not make the rest unknown.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlay {
    pub(crate) output_tokens: u64,
    pub(crate) cost: f64,
}

impl Outlay {
    pub(crate) fn add(&mut self, usage: Usage) {
        self.output_tokens = self.output_tokens.saturating_add(usage.tokens.output);
        self.cost += usage.cost.unwrap_or_default();
    }
}

impl Saved {
    /// Takes the next event of the journal into account.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::PassStarted { .. } => {
                self.passes += 1;
                self.keys.clear();
                self.current.clear();
            }
            // A child is never served or continued: its parent's conversation holds its answer.
            Event::StepAsked { step, key, parent: None, .. } => {
                self.keys.insert(step.clone(), key.clone());
                self.current.insert(key.clone());
            }
            Event::Progress { event, .. } => self.outlay.add(event.usage()),
            Event::TimerFired { key, spent } => self.save(key.clone(), Arc::default(), *spent),
            Event::TimerReplayed { key } => drop(self.current.insert(key.clone())),
            Event::SavedDiscarded => {
                self.answers.retain(|key, _| self.current.contains(key));
                self.unfinished.retain(|key, _| self.current.contains(key));
            }
            _ => {}
        }
        if let Some(key) = event.step().and_then(|step| self.keys.get(step)) {
            self.apply_to_step(key.clone(), event);
        }
    }

    fn apply_to_step(&mut self, key: Key, event: &Event) {
        match event {
            Event::AttemptStarted { continues: false, .. } => {
                self.unfinished.entry(key).or_default().history.clear()
            }
            Event::Progress { event, .. } => {
                let step = self.unfinished.entry(key).or_default();
                step.output_tokens = step.output_tokens.saturating_add(event.usage().tokens.output);
                match event {
                    AttemptEvent::Said { message, .. } => step.history.push(message.clone()),
                    AttemptEvent::Compacted(messages) => step.history.clone_from(messages),
                    _ => {}
                }
            }
            Event::StepAnswered { answer, spent, .. } => {
                self.unfinished.remove(&key);
                self.save(key, answer.clone(), *spent);
            }
            // The conversation itself is what failed, so continuing it would fail again at once.
            Event::StepLost { fault, .. }
                if matches!(
                    fault.kind,
                    FaultKind::Contract
                        | FaultKind::Watchdog
                        | FaultKind::Violation
                        | FaultKind::Internal
                ) =>
            {
                self.unfinished.remove(&key);
            }
            Event::StepLost { .. } => self.unfinished.entry(key).or_default().output_tokens = 0,
            _ => {}
        }
    }

    fn save(&mut self, key: Key, answer: Arc<Value>, spent: u64) {
        self.finished += 1;
        self.current.insert(key.clone());
        self.answers.insert(key, SavedAnswer { order: self.finished, answer, spent });
    }

    /// All that earlier passes used.
    pub(crate) fn outlay(&self) -> Outlay {
        self.outlay
    }

    /// Whether there was an earlier pass.
    pub(crate) fn is_resume(&self) -> bool {
        self.passes > 0
    }

    pub(crate) fn take_answer(&mut self, key: &Key) -> Option<SavedAnswer> {
        self.answers.remove(key)
    }

    pub(crate) fn take_unfinished(&mut self, key: &Key) -> Unfinished {
        self.unfinished.remove(key).unwrap_or_default()
    }

    /// Forgets all that has not been taken, and says whether there was anything.
    pub(crate) fn discard(&mut self) -> bool {
        let had_some = !self.answers.is_empty() || !self.unfinished.is_empty();
        (self.answers, self.unfinished) = Default::default();
        had_some
    }
}
