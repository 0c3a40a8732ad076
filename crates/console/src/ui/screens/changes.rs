//! Undoing, redoing and applying the changes of a run or a step.

use std::fmt;

use muleteer_app::changes;
use muleteer_app::changes::{Restoration, RunDiff};
use muleteer_app::view::runs::RunReport;
use muleteer_core::text::counted;
use muleteer_core::{Fault, RunStatus, StepId};
use ratatui::style::Stylize as _;

use super::control::RunRef;
use super::diff;
use crate::changes::{restoration_warnings, saved_copy};
use crate::ui::UiContext;
use crate::ui::action::{Action, Binding, Screen};
use crate::ui::page::{Page, Paragraph};

/// How many files a question names.
const LISTED: usize = 10;

/// A run, or one step of it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) run: RunRef,
    pub(super) step: Option<StepId>,
}

#[derive(Clone, Copy)]
enum Operation {
    Undo,
    Redo,
    Apply,
}

/// What is said of an operation: on its key, in its question, while it works and afterwards.
struct Wording {
    key: char,
    label: &'static str,
    asking: &'static str,
    effect: &'static str,
    doing: &'static str,
    done: &'static str,
}

impl Target {
    pub(super) fn diff(&self, context: &UiContext) -> Result<RunDiff, Fault> {
        context.runtime.block_on(changes::diff(
            &self.run.app(context),
            Some(&self.run.name),
            self.step(),
        ))
    }

    /// The keys that apply to the run of `report`.
    pub(super) fn bindings(&self, RunReport { run, status, view, .. }: &RunReport) -> Vec<Binding> {
        // A run that was killed has no summary, and may have changed anything.
        let has_changes =
            view.changes.as_ref().is_none_or(|it| !it.files.is_empty() || !it.unapplied.is_empty())
                || view.steps.iter().any(|step| !step.changes.files.is_empty());
        if *status == RunStatus::Running || run.simulated || !has_changes {
            return Vec::new();
        }
        let has_worktrees = view.branch.is_some()
            || view.changes.as_ref().is_some_and(|changes| !changes.unapplied.is_empty())
            || view.steps.iter().any(|step| step.changes.worktree.is_some());
        let operations = has_worktrees.then_some(Operation::Apply).into_iter();
        operations.chain([Operation::Undo, Operation::Redo]).map(|it| self.binding(it)).collect()
    }

    fn step(&self) -> Option<&str> {
        self.step.as_ref().map(|step| &*step.0)
    }

    fn binding(&self, operation: Operation) -> Binding {
        let (target, Wording { key, label, asking, .. }) = (self.clone(), operation.wording());
        let question = Screen::dialog(format!("{asking} {self}?"), move |context| {
            target.question(operation, context)
        });
        Binding::new(key, label, Action::Open(question))
    }

    fn question(&self, operation: Operation, context: &UiContext) -> Result<Page, Fault> {
        let (files, Wording { effect, doing, .. }) =
            (self.diff(context)?.files, operation.wording());
        let mut text = vec![Paragraph::new(effect), Paragraph::default()];
        text.push(Paragraph::new(format!("Its diff has {}.", counted(files.len(), "file")).dim()));
        text.extend(files.iter().take(LISTED).map(diff::changed_file));
        if files.len() > LISTED {
            text.push(Paragraph::new(format!("and {} more", files.len() - LISTED)));
        }
        let target = self.clone();
        let work = Action::background(format!("{doing} {self}"), move |context| {
            Ok(target.outcome(operation, &target.perform(operation, context)?))
        });
        Ok(work.offered_on(Page::prose(text)))
    }

    fn perform(&self, operation: Operation, context: &UiContext) -> Result<Restoration, Fault> {
        let (app, name, step) = (&self.run.app(context), &self.run.name, self.step());
        match operation {
            Operation::Undo => context.runtime.block_on(changes::undo(app, name, step, false)),
            Operation::Redo => context.runtime.block_on(changes::undo(app, name, step, true)),
            Operation::Apply => context.runtime.block_on(changes::apply(app, name, step)),
        }
    }

    fn outcome(&self, operation: Operation, restoration: &Restoration) -> Action {
        let Restoration { files, copies, error, notices, .. } = restoration;
        let notes = copies.iter().map(saved_copy).chain(notices.iter().cloned());
        let notes = notes.chain(restoration_warnings(restoration)).map(|it| diff::one_line(&it));
        if let Some(error) = error {
            let conflicts = files.conflicts.iter().map(|path| {
                Paragraph::with_lead(
                    "conflict ".red().bold(),
                    diff::one_line(&path.to_string_lossy()),
                )
            });
            let text = conflicts.chain(Paragraph::error(error)).chain(notes.map(Paragraph::note));
            let refusal = Action::show("Nothing was changed", Page::prose(text));
            return Action::Done(String::new()).then(refusal);
        }
        let summary = match files.edits.len() {
            0 => "No file changed.".to_owned(),
            count => {
                format!("{} {self}: {} changed.", operation.wording().done, counted(count, "file"))
            }
        };
        Action::Done(summary).with_notices("Note", notes)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(formatter, "step {step} of {}", self.run.name),
            None => formatter.write_str(&self.run.name),
        }
    }
}

impl Operation {
    fn wording(self) -> Wording {
        match self {
            Self::Undo => Wording {
                key: 'u',
                label: "undo",
                asking: "Undo",
                effect: "Its changes are taken back, and what others have changed since is kept.",
                doing: "Undoing",
                done: "Undid",
            },
            Self::Redo => Wording {
                key: 'U',
                label: "redo",
                asking: "Redo",
                effect: "The changes that were undone are made again.",
                doing: "Redoing",
                done: "Redid",
            },
            Self::Apply => Wording {
                key: 'a',
                label: "apply",
                asking: "Apply",
                effect: "Its work in worktrees comes into the project's files, with no commit.",
                doing: "Applying",
                done: "Applied",
            },
        }
    }
}
