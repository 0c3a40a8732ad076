//! Looks for the ends of a range among a run's steps, before anything is spent.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use muleteer_core::{Event, Fault, FaultKind, RunStatus, StepId, text};
use muleteer_engine::{Range, Selector};
use muleteer_journal::{Cursor, Journal, RunEntry};
use muleteer_routing::Router;

use crate::run::assembly::Assembly;
use crate::{App, PlannedStep};

/// A step's id, label and phase.
type Names = (StepId, String, Option<String>);

impl Assembly {
    /// The range for the engine, and the plan that it was measured against.
    pub(crate) fn range(&self, router: &Router) -> Result<(Range, Vec<PlannedStep>), Fault> {
        let crate::Range { from, until, resumed } = self.choices.range.clone();
        if from.is_none() && until.is_none() {
            return Ok(Default::default());
        }
        let (steps, until) = (self.rehearse(router)?.steps, until.map(Selector));
        let stretches =
            until.as_ref().map_or(0, |until| Range::stretches_in(&stages(&steps, until)));
        Ok((
            Range {
                afresh: from.is_some() && !resumed,
                from: from.map(Selector),
                until,
                stretches,
            },
            steps,
        ))
    }

    /// Refuses a selector that matches no step of the plan, or of the journal of the run called `run`.
    pub(crate) fn check_range(&self, router: &Router, run: Option<&str>) -> Result<(), Fault> {
        let (Range { from, until, .. }, planned) = self.range(router)?;
        let ends = [&from, &until]
            .map(|end| end.as_ref().map(|end| stages(&planned, end)).unwrap_or_default());
        if let (Some(Selector(from)), Some(Selector(until)), Some(first), Some(last)) =
            (&from, &until, ends[0].first(), ends[1].last())
            && first > last
        {
            return Err(Fault::new(
                FaultKind::Usage,
                format!("`{from}` comes after `{until}`, so the range is empty"),
            ));
        }
        let mut known: Vec<Names> =
            planned.into_iter().map(|step| (step.id, step.label, step.phase)).collect();
        for selector in from.iter().chain(&until) {
            let matches = |known: &[Names]| {
                known.iter().any(|(id, label, phase)| selector.matches(id, label, phase.as_deref()))
            };
            if let (false, Some(run)) = (matches(&known), run) {
                known.extend(self.app.journaled_steps(run)?);
            }
            if !matches(&known) {
                return Err(no_match(selector, &known));
            }
        }
        Ok(())
    }
}

impl crate::Range {
    /// What is left of it for a resume, after the last pass of `run`.
    pub(crate) fn remainder(self, journal: &Journal, run: &RunEntry) -> Result<Self, Fault> {
        if run.tally.ended == Some(RunStatus::Ok) || self == Self::default() {
            return Ok(Self::default());
        }
        // A pass that halted before its first attempt has run nothing afresh yet.
        let mut has_begun = false;
        journal.read(run, Cursor::default(), |record| match record.event {
            Event::PassStarted { .. } => has_begun = false,
            Event::AttemptStarted { .. } => has_begun = true,
            _ => {}
        })?;
        Ok(Self { resumed: self.resumed || has_begun, ..self })
    }

    /// To pi-runner, `all` is no selector but the lack of one.
    pub(crate) fn open_ends_named_all(&mut self) {
        for end in [&mut self.from, &mut self.until] {
            end.take_if(|selector| selector.eq_ignore_ascii_case("all"));
        }
    }

    /// The stages of a plan that lie inside it. An end that the plan does not show is open.
    pub(crate) fn span(&self, steps: &[PlannedStep]) -> RangeInclusive<usize> {
        let [from, until] = [&self.from, &self.until]
            .map(|end| end.clone().map(|end| stages(steps, &Selector(end))).unwrap_or_default());
        from.first().copied().unwrap_or(0)..=until.last().copied().unwrap_or(usize::MAX)
    }
}

impl App {
    fn journaled_steps(&self, name: &str) -> Result<Vec<Names>, Fault> {
        let mut steps = Vec::new();
        let Some(journal) = Journal::existing(&self.folders.data)? else { return Ok(steps) };
        for run in journal.runs_named(name)?.iter().filter(|run| run.project == self.place.root) {
            journal.read(run, Cursor::default(), |record| {
                if let Event::StepAsked { step, label, phase, parent: None, .. } = record.event {
                    steps.push((step, label, phase));
                }
            })?;
        }
        Ok(steps)
    }
}

fn stages(steps: &[PlannedStep], selector: &Selector) -> BTreeSet<usize> {
    steps
        .iter()
        .filter(|step| selector.matches(&step.id, &step.label, step.phase.as_deref()))
        .map(|step| step.stage)
        .collect()
}

fn no_match(Selector(wanted): &Selector, known: &[Names]) -> Fault {
    let names =
        known.iter().flat_map(|(id, _, phase)| phase.as_deref().into_iter().chain([&*id.0]));
    let hint = text::nearest(wanted, names).map_or_else(
        || "`muleteer plan` lists them".to_owned(),
        |name| format!("did you mean `{name}`?"),
    );
    Fault::new(FaultKind::Usage, format!("no phase, label or step id matches `{wanted}`"))
        .hint(hint)
}
