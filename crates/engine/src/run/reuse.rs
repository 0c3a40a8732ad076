//! Decides whether a step that has been asked for needs to be run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use muleteer_contract::{Bases, Contract, ParsedSpec};
use muleteer_core::{Event, Fault, FaultKind, Key, Source, StepId, StepSpec};
use muleteer_routing::health::Health;
use serde_json::Value;

use super::{Ending, Identity, Run};
use crate::Engine;
use crate::range::Zone;
use crate::saved::SavedAnswer;

/// What the run knows of the files that steps declare.
#[derive(Default)]
pub(super) struct Ledger {
    /// Those of finished steps that were there when last seen.
    present: BTreeSet<String>,
    /// Those of steps before the range that are not there, each with its owner.
    missing: Vec<String>,
    /// The reused steps whose work was judged on disk, by the order in which they finished.
    checked: BTreeMap<u64, CheckedStep>,
    /// Steps whose saved answers are void as soon as anything is run in their place.
    superseded: Vec<StepId>,
}

/// A step that a pass would answer from the journal, and whose contract judges its work on disk.
#[derive(Debug)]
pub struct CheckedStep {
    /// Of its saved answer.
    pub key: Key,
    /// As the source asks for it now.
    pub spec: ParsedSpec,
}

impl Engine<'_> {
    /// Those steps, in the order in which they finished. `source` is a second copy of its own.
    ///
    /// Nothing is run or journaled.
    pub fn checked_steps<'a>(&'a self, source: Box<dyn Source + 'a>) -> Vec<CheckedStep> {
        let preview = Engine {
            source,
            router: self.router,
            health: Health::default(),
            executor: self.executor.clone(),
            chores: None,
            place: self.place.clone(),
            policy: self.policy.clone(),
            limits: self.limits.clone(),
            conventions: self.conventions.clone(),
            range: self.range.clone(),
            saved: self.saved.answers_only(),
            notices: Vec::new(),
        };
        let now = Timestamp::now();
        let run = Run::start(preview, Identity { name: String::new(), started_at: now }, 0, now);
        run.ledger.checked.into_values().collect()
    }
}

impl Run<'_> {
    /// The answer that spares `step` from being run, if it has one.
    pub(super) fn answer_for(
        &mut self,
        step: &StepId,
        key: &Key,
        spec: &ParsedSpec,
        contract: Option<&Contract>,
        zone: Zone,
    ) -> Option<SavedAnswer> {
        let (saved, breach) = (self.saved.take_answer(key), self.saved.take_breach(key));
        if zone == Zone::Before {
            saved.iter().for_each(|saved| self.note_checked(key, spec, contract, saved));
            if let Some(breach) = breach {
                self.notice(format!(
                    "step {step} is before the range, and a pass that includes it will run it again, because now {breach}"
                ));
                self.record(Event::AnswerDiscarded { step: step.clone() });
            }
            let answer = saved.unwrap_or_else(|| self.stand_in(step, spec));
            let missing = self.missing_files(contract, &answer);
            self.ledger
                .missing
                .extend(missing.into_iter().map(|path| format!("{path} (from step {step})")));
            return Some(answer);
        }
        let saved = saved?;
        if let Some(breach) = breach {
            self.notice(format!("step {step} runs again, because now {breach}"));
        } else if !self.ranger.range.afresh {
            let missing = self.missing_files(contract, &saved);
            if missing.is_empty() {
                self.note_checked(key, spec, contract, &saved);
                return Some(saved);
            }
            self.notice(format!(
                "step {step} runs again, because it left {}, now missing or empty",
                missing.join(", ")
            ));
        }
        self.ledger.superseded.push(step.clone());
        None
    }

    fn note_checked(
        &mut self,
        key: &Key,
        spec: &ParsedSpec,
        contract: Option<&Contract>,
        saved: &SavedAnswer,
    ) {
        if contract.is_some_and(Contract::judges_content) {
            let step = CheckedStep { key: key.clone(), spec: spec.clone() };
            self.ledger.checked.insert(saved.order, step);
        }
    }

    /// For a step before the range: whatever it last answered, and otherwise a sample.
    fn stand_in(&mut self, step: &StepId, spec: &ParsedSpec) -> SavedAnswer {
        let mut answer = self.saved.stand_in(step);
        if answer.answer.is_null() {
            self.notice(format!("step {step} is before the range and has no saved answer, so the script gets a sample"));
            answer.answer = Arc::new(sample(step, spec, spec.contract()));
        }
        answer
    }

    fn missing_files(&self, contract: Option<&Contract>, saved: &SavedAnswer) -> Vec<String> {
        let in_worktree = saved.worktree.as_ref().map(|root| {
            let cwd =
                root.join(self.bases.cwd.strip_prefix(&self.bases.root).unwrap_or(&self.bases.cwd));
            Bases { cwd, root: root.clone(), project: None }
        });
        let is_present = |path: &str| {
            in_worktree.iter().chain([&self.bases]).any(|bases| bases.is_present(path))
        };
        let declared = contract.into_iter().flat_map(Contract::declared_files);
        declared
            .filter(|path| !is_present(path) && !self.saved.was_removed_after(path, saved))
            .map(str::to_owned)
            .collect()
    }

    /// Called once every saved answer has been served, and before anything is spent.
    pub(super) fn insist_on_earlier_files(&mut self) {
        if !self.ledger.missing.is_empty() {
            let missing = std::mem::take(&mut self.ledger.missing).join(", ");
            let fault = Fault::new(
                FaultKind::MissingInput,
                format!("the range needs files that are missing or empty: {missing}"),
            );
            self.end_with(Ending::Halted(
                fault.hint("start the range at the step that writes them"),
            ));
        }
    }

    /// Called as an attempt starts. Until then, a run that halts has lost nothing.
    pub(super) fn supersede_answers(&mut self) {
        for step in std::mem::take(&mut self.ledger.superseded) {
            self.record(Event::AnswerDiscarded { step });
        }
    }

    /// A step has its answer, so its files are watched from now on.
    pub(super) fn watch_files(&mut self, contract: Option<&Contract>) {
        let declared = contract.into_iter().flat_map(Contract::declared_files);
        self.ledger
            .present
            .extend(declared.filter(|path| self.bases.is_present(path)).map(str::to_owned));
    }

    /// Records which of them a step has removed, so that a resume does not take that for a loss.
    pub(super) fn note_removed_files(&mut self) {
        let removed: Vec<String> =
            self.ledger.present.extract_if(.., |path| !self.bases.is_present(path)).collect();
        if !removed.is_empty() {
            self.record(Event::FilesRemoved(removed));
        }
    }
}

/// An answer of the right shape for a step that is not run.
pub fn sample(step: &StepId, spec: &StepSpec, contract: Option<&Contract>) -> Value {
    let preflight = contract
        .and_then(|contract| contract.preflight.as_ref())
        .map(|_| Contract::preflight_answer(&[]));
    preflight
        .or_else(|| spec.schema.as_ref().map(muleteer_contract::sample))
        .unwrap_or_else(|| format!("[sample answer of {step}]").into())
}
