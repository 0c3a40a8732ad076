//! What earlier passes of a run left for the next one: a fold over their events.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use muleteer_core::{
    AttemptEvent, Changes, Event, Fault, FaultKind, Key, Message, Reversal, Route, StepId,
    StepProgress, StepState, Takeover, Usage,
};
use serde_json::Value;

/// The answers that need not be paid for again, and the conversations that can be continued.
#[derive(Debug, Default)]
pub struct Saved {
    answers: HashMap<Key, SavedAnswer>,
    unfinished: HashMap<Key, Unfinished>,
    /// The answers of steps whose changes the user took back, which `undo --redo` brings back.
    undone: HashMap<Key, SavedAnswer>,
    /// The answers whose checks no longer pass, each with how one fails.
    broken: HashMap<Key, String>,
    /// The steps of the pass being read.
    keys: HashMap<StepId, Key>,
    /// What that pass has taken up or produced, and so what a discard spares.
    current: HashSet<Key>,
    /// Each step's latest answer, under whatever key and however stale.
    by_id: HashMap<StepId, SavedAnswer>,
    /// Declared files that a step removed, and how many answers there had been by then.
    removed: HashMap<String, u64>,
    finished: u64,
    passes: u32,
    outlay: Outlay,
}

/// A step's answer, or a timer's firing.
#[derive(Clone, Debug, Default)]
pub(crate) struct SavedAnswer {
    /// Its place in the order in which answers first reached the source.
    pub(crate) order: u64,
    pub(crate) answer: Arc<Value>,
    pub(crate) spent: u64,
    /// Where the step left its files, if not in the project.
    pub(crate) worktree: Option<PathBuf>,
    /// It was not given to this very call, so nothing that follows from it may be served as if it had been.
    pub(crate) is_stand_in: bool,
    /// The source's verdict on it, if the journal has one.
    pub(crate) passed: Option<bool>,
}

/// A step that was cut off, or lost to its provider.
#[derive(Debug, Default)]
pub(crate) struct Unfinished {
    pub(crate) state: StepState,
    /// Output tokens that `budget.spent()` has not yet counted.
    pub(crate) output_tokens: u64,
    /// Why it was escalated, if it was.
    pub(crate) escalated_for: Option<Fault>,
    /// What its attempts have changed.
    pub(crate) changes: Changes,
    /// The route of its last attempt, and how that ended.
    pub(crate) last: Option<(Route, Option<Fault>)>,
}

/// What a run's limits count. A request with no known price does not make the rest unknown.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlay {
    pub(crate) output_tokens: u64,
    pub(crate) cost: f64,
}

impl Unfinished {
    /// An attempt has begun on `route`. Unless it `continues`, the step starts from nothing.
    pub(crate) fn started(&mut self, route: &Route, continues: bool) {
        self.last = Some((route.clone(), None));
        if !continues {
            let StepState { history, progress, seen, .. } = &mut self.state;
            (*history, *progress, *seen) = Default::default();
        }
    }

    /// Takes in all of `event` but its messages, which a live attempt holds until it ends.
    pub(crate) fn apply(&mut self, event: &AttemptEvent) {
        self.state.apply_except_history(event);
        self.output_tokens = self.output_tokens.saturating_add(event.usage().tokens.output);
    }

    /// The step goes to the `escalate` route, whose agent gets limits of its own.
    pub(crate) fn escalated(&mut self, fault: &Fault) {
        self.escalated_for = Some(fault.clone());
        self.state.progress = StepProgress::default();
        let (fault, changed) = (Some(fault.clone()), Vec::new());
        self.state.takeover = Some(Takeover { fault, is_escalation: true, changed });
    }

    /// Its attempt has ended.
    pub(crate) fn ended(&mut self, changes: &Changes, fault: Option<&Fault>) {
        self.changes.absorb(changes);
        if let Some((_, ending)) = &mut self.last {
            *ending = fault.cloned();
        }
    }

    /// Whether its conversation holds a turn, which another runner could not continue.
    fn holds_a_turn(&self) -> bool {
        self.state.history.iter().any(|message| matches!(message, Message::Assistant(_)))
    }

    /// What an attempt on `route` must be told, if it is not to continue the conversation.
    pub(crate) fn takeover(&self, route: &Route) -> Option<Takeover> {
        let (last, fault) = self.last.as_ref()?;
        let changed = self.changes.files.clone();
        match self.state.takeover.clone() {
            Some(escalation) => Some(Takeover { changed, ..escalation }),
            None => (last.runner != route.runner && self.holds_a_turn()).then(|| Takeover {
                fault: fault.clone(),
                is_escalation: false,
                changed,
            }),
        }
    }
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
            Event::TimerFired { key, spent } => drop(
                self.save(key.clone(), SavedAnswer { spent: *spent, ..SavedAnswer::default() }),
            ),
            Event::FilesRemoved(paths) => {
                self.removed.extend(paths.iter().map(|path| (path.clone(), self.finished)))
            }
            Event::TimerReplayed { key } => drop(self.current.insert(key.clone())),
            Event::Undone(Reversal { keys, .. }) => {
                for key in keys {
                    self.unfinished.remove(key);
                    self.undone.extend(self.answers.remove_entry(key));
                }
            }
            Event::Redone(Reversal { keys, .. }) => {
                self.answers.extend(keys.iter().filter_map(|key| self.undone.remove_entry(key)));
            }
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
            Event::AttemptStarted { route, continues, .. } => {
                self.unfinished.entry(key).or_default().started(route, *continues)
            }
            Event::Progress { event, .. } => {
                let step = self.unfinished.entry(key).or_default();
                step.apply(event);
                event.update_history(&mut step.state.history);
            }
            Event::AttemptEnded { changes, fault, .. } => {
                self.unfinished.entry(key).or_default().ended(changes, fault.as_ref())
            }
            Event::StepEscalated { fault, .. } => {
                self.unfinished.entry(key).or_default().escalated(fault)
            }
            Event::StepAnswered { step, answer, spent } => {
                let worktree =
                    self.unfinished.remove(&key).and_then(|work| work.changes.worktree?.path);
                let saved = self.save(
                    key,
                    SavedAnswer {
                        answer: answer.clone(),
                        spent: *spent,
                        worktree,
                        ..SavedAnswer::default()
                    },
                );
                self.by_id.insert(step.clone(), saved);
            }
            Event::StepJudged { passed, .. } => {
                self.answers.entry(key).and_modify(|saved| saved.passed = Some(*passed));
            }
            Event::AnswerDiscarded { .. } => drop(self.answers.remove(&key)),
            // The conversation itself is what failed, so continuing it would fail again at once.
            Event::StepLost { fault, .. }
                if matches!(
                    fault.kind,
                    FaultKind::Contract
                        | FaultKind::MissingInput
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

    fn save(&mut self, key: Key, mut saved: SavedAnswer) -> SavedAnswer {
        self.finished += 1;
        saved.order = self.finished;
        self.current.insert(key.clone());
        self.answers.insert(key, saved.clone());
        saved
    }

    /// Has the step with `key` run again, since its work no longer passes: `breach` says how.
    pub fn reject(&mut self, key: Key, breach: String) {
        self.broken.insert(key, breach);
    }

    pub(crate) fn take_breach(&mut self, key: &Key) -> Option<String> {
        self.broken.remove(key)
    }

    /// A copy that serves the same answers, and has no conversation to continue.
    pub(crate) fn answers_only(&self) -> Self {
        Self {
            answers: self.answers.clone(),
            by_id: self.by_id.clone(),
            removed: self.removed.clone(),
            finished: self.finished,
            ..Self::default()
        }
    }

    /// What a step of this id last answered, or null. It is served after every real answer.
    pub(crate) fn stand_in(&mut self, step: &StepId) -> SavedAnswer {
        self.finished += 1;
        SavedAnswer {
            order: self.finished,
            is_stand_in: true,
            ..self.by_id.remove(step).unwrap_or_default()
        }
    }

    /// Whether a step removed the file at `path` after `saved` was given.
    pub(crate) fn was_removed_after(&self, path: &str, saved: &SavedAnswer) -> bool {
        self.removed.get(path).is_some_and(|&answers| saved.is_stand_in || answers >= saved.order)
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
