//! Finds the ends of `--from` and `--until` among a run's steps, before anything is spent.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use muleteer_core::{Event, Fault, FaultKind, RunStatus, StepId, text};
use muleteer_engine::{Range, Selector};
use muleteer_journal::{Cursor, Journal, RunEntry};
use muleteer_routing::Router;

use super::plan::{self, PlannedStep};
use super::{Assembly, RangeFlags, earlier};
use crate::App;

/// The names that a selector can match a step by.
struct Names {
    id: StepId,
    label: String,
    phase: Option<String>,
}

pub(super) fn for_engine(assembly: &Assembly, router: &Router) -> Result<Range, Fault> {
    let RangeFlags { from, until, resumed } = assembly.choices.range.clone();
    let stretches = match &until {
        Some(until) => Range::stretches_in(&stages(&plan::sample(assembly, router)?.steps, until)),
        None => 0,
    };
    let afresh = from.is_some() && !resumed;
    Ok(Range { afresh, from: from.map(Selector), until: until.map(Selector), stretches })
}

/// Refuses an empty range, and a selector that matches no step of the plan or of the earlier `run`.
pub(crate) fn validate(
    assembly: &Assembly,
    router: &Router,
    run: Option<&str>,
) -> Result<(), Fault> {
    let range @ RangeFlags { from, until, .. } = &assembly.choices.range;
    if range.is_whole_run() {
        return Ok(());
    }
    let planned = plan::sample(assembly, router)?.steps;
    if let (Some(from), Some(until)) = (from, until)
        && span(range, &planned).is_empty()
    {
        let message = format!("`{from}` comes after `{until}`, so the range is empty");
        return Err(Fault::new(FaultKind::Usage, message));
    }
    let mut known =
        Vec::from_iter(planned.into_iter().map(|PlannedStep { id, label, phase, .. }| Names {
            id,
            label,
            phase,
        }));
    for selector in from.iter().chain(until).cloned().map(Selector) {
        let matches = |step: &Names| selector.matches(&step.id, &step.label, step.phase.as_deref());
        if !known.iter().any(matches) {
            known.extend(journaled_steps(&assembly.app, run)?);
        }
        if !known.iter().any(matches) {
            return Err(no_match(&selector, &known));
        }
    }
    Ok(())
}

/// What a resume has left to do of `range`, which the last pass of `run` was given.
pub(super) fn remainder(
    range: RangeFlags,
    journal: &Journal,
    run: &RunEntry,
) -> Result<RangeFlags, Fault> {
    if run.tally.ended == Some(RunStatus::Ok) || range == RangeFlags::default() {
        return Ok(RangeFlags::default());
    }
    // A pass that halted before its first attempt has run nothing afresh yet.
    let mut has_begun = false;
    journal.read(run, Cursor::default(), |record| match record.event {
        Event::PassStarted { .. } => has_begun = false,
        Event::AttemptStarted { .. } => has_begun = true,
        _ => {}
    })?;
    Ok(RangeFlags { resumed: range.resumed || has_begun, ..range })
}

/// The stages of a plan that lie inside `range`. An end that the plan does not show is open.
pub(crate) fn span(range: &RangeFlags, steps: &[PlannedStep]) -> RangeInclusive<usize> {
    let first = range.from.as_ref().and_then(|from| stages(steps, from).pop_first());
    let last = range.until.as_ref().and_then(|until| stages(steps, until).pop_last());
    first.unwrap_or(0)..=last.unwrap_or(usize::MAX)
}

fn stages(steps: &[PlannedStep], selector: &str) -> BTreeSet<usize> {
    let selector = Selector(selector.to_owned());
    steps
        .iter()
        .filter(|step| selector.matches(&step.id, &step.label, step.phase.as_deref()))
        .map(|step| step.stage)
        .collect()
}

fn journaled_steps(app: &App, run: Option<&str>) -> Result<Vec<Names>, Fault> {
    let mut steps = Vec::new();
    if let Some((journal, run)) = earlier::named(app, run)? {
        journal.read(&run, Cursor::default(), |record| {
            if let Event::StepAsked { step: id, label, phase, parent: None, .. } = record.event {
                steps.push(Names { id, label, phase });
            }
        })?;
    }
    Ok(steps)
}

fn no_match(Selector(selector): &Selector, known: &[Names]) -> Fault {
    let names = known.iter().flat_map(|it| it.phase.as_deref().into_iter().chain([&*it.id.0]));
    let hint = text::nearest(selector, names).map_or_else(
        || "`muleteer plan` lists them".to_owned(),
        |name| format!("did you mean `{name}`?"),
    );
    Fault::new(FaultKind::Usage, format!("no phase, label or step id matches `{selector}`"))
        .hint(hint)
}
