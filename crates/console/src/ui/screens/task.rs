//! One task of a mission: its verdict, its packet and its steps.

use muleteer_app::run::mission;
use muleteer_app::run::mission::{CheckResult, CriterionStatus, Stage, Task, Verdict};
use muleteer_core::{Fault, RunStatus, StepId};
use ratatui::style::Stylize as _;
use ratatui::text::Span;

use super::control::RunRef;
use super::{marks, step};
use crate::ui::UiContext;
use crate::ui::action::{Action, ENTER, Screen};
use crate::ui::page::{Column, Page, Paragraph, Source, row};

type View = fn(&RunRef, &Task, &UiContext) -> Result<Page, Fault>;

pub(super) fn screen(mission: RunRef, id: String) -> Screen {
    let read = |view: View| {
        let (mission, id) = (mission.clone(), id.clone());
        move |context: &UiContext| -> Result<Page, Fault> {
            let report = mission::report(&mission.app(context), &mission.name)?;
            let task = report.mission.task(&id)?;
            let lead = vec![stage(task).bold(), "  ".into()];
            Ok(view(&mission, task, context)?
                .header([Paragraph::with_lead(lead, task.spec.role.name())])
                .source(Source::Journal)
                .live(report.status == RunStatus::Running))
        }
    };
    Screen::new(id.clone(), "Verdict", read(|_, task, _| Ok(review(task))))
        .tab("Packet", read(packet))
        .tab("Steps", read(steps))
}

pub(super) fn stage(task: &Task) -> Span<'static> {
    let name = task.stage.name();
    match task.stage {
        Stage::Waiting => format!("· {name}").dim(),
        Stage::Done => format!("✓ {name}").green(),
        Stage::Rejected | Stage::Blocked => format!("✗ {name}").red(),
        _ => format!("● {name}").cyan(),
    }
}

pub(super) fn verdict(task: &Task) -> Span<'static> {
    match task.verdict {
        Some(verdict @ Verdict::Pass) => verdict.name().green(),
        Some(verdict) => verdict.name().red(),
        None => "-".dim(),
    }
}

/// A check's result, with its output if it failed.
pub(super) fn check(result: &CheckResult) -> Vec<Paragraph> {
    let remark = if result.passed || result.required { "" } else { " (it failed before too)" };
    let output = (!result.passed).then(|| Paragraph::with_lead("  ", result.output.clone().dim()));
    let line = marks::checked(result.passed, format!("{}{remark}", result.command));
    [line].into_iter().chain(output).collect()
}

fn review(task: &Task) -> Page {
    let fields = |name, values: &[String]| -> Vec<Paragraph> {
        values.iter().map(|value| Paragraph::field(name, value.clone())).collect()
    };
    let mut text = vec![Paragraph::field("objective", task.spec.objective.clone())];
    text.extend(fields("criterion", &task.spec.criteria));
    text.extend(fields("after", &task.spec.depends_on));
    text.push(Paragraph::field("verdict", verdict(task)));
    text.extend(fields("because", &task.reasons));
    text.extend((task.repairs > 0).then(|| Paragraph::field("repairs", task.repairs.to_string())));
    if !task.results.is_empty() {
        text.extend([Paragraph::default(), Paragraph::new("Checks that Muleteer ran".bold())]);
        text.extend(task.results.iter().flat_map(check));
    }
    if let Some(review) = &task.review {
        text.extend([Paragraph::default(), Paragraph::new("What the reviewer says".bold())]);
        text.push(Paragraph::new(review.summary.clone()));
        text.extend(review.criteria.iter().map(|found| {
            let line = format!("{}: {}", found.criterion, found.evidence);
            match found.status {
                CriterionStatus::NotVerified => Paragraph::with_lead("? ".yellow(), line),
                status => marks::checked(status == CriterionStatus::Satisfied, line),
            }
        }));
        text.extend(fields("finding", &review.findings));
        text.extend(fields("to fix", &review.required_fixes));
    }
    Page::prose(text)
}

fn packet(mission: &RunRef, task: &Task, context: &UiContext) -> Result<Page, Fault> {
    let packet = mission::packet(&mission.app(context), &mission.name, &task.spec.id)?;
    let omitted = (packet.omitted > 0).then(|| format!("{} left out", packet.omitted));
    let evidence = marks::dotted([packet.evidence.join(", ")].into_iter().chain(omitted));
    Ok(Page::prose([
        Paragraph::field("digest", packet.digest),
        Paragraph::field("evidence", marks::known(Some(evidence).filter(|ids| !ids.is_empty()))),
        Paragraph::default(),
        Paragraph::new(packet.text),
    ]))
}

fn steps(mission: &RunRef, task: &Task, _: &UiContext) -> Result<Page, Fault> {
    let rows = task.steps.iter().map(|id| {
        let open = step::screen(mission.clone(), StepId(id.as_str().into()));
        row![id; id.as_str()].on(ENTER, "open", Action::Open(open))
    });
    Ok(Page::rows([Column::text("STEP")], rows).empty("No step has worked on it."))
}
