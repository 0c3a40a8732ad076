//! Every project's missions, and one mission's tasks and evidence.

use muleteer_app::run::mission::{
    Amendment, Evidence, EvidenceState, Mission, MissionReport, MissionState, Order, Stage, Task,
};
use muleteer_app::run::{Choices, mission};
use muleteer_app::{App, changes};
use muleteer_core::text::headline;
use muleteer_core::{Fault, RunStatus};
use ratatui::style::Stylize as _;
use ratatui::text::Span;

use super::control::RunRef;
use super::{marks, profiles, run, task};
use crate::ui::UiContext;
use crate::ui::action::{Action, Binding, ENTER, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, Source, row};

pub(super) fn screen() -> Screen {
    Screen::new("Missions", "Missions", |context| list(&context.app))
        .tab("Profiles", |context| profiles::list(&context.app))
        .tab("Budgets and quality", |context| profiles::budgets(&context.app))
}

fn list(app: &App) -> Result<Page, Fault> {
    let missions = mission::list(app)?;
    let columns = [
        Column::text("MISSION"),
        Column::word("STATE"),
        Column::text("GOAL"),
        Column::number("TASKS"),
        Column::number("COST"),
        Column::word("STARTED").optional(),
    ];
    let rows = missions.iter().map(|report| {
        let MissionReport { run, mission, .. } = report;
        let target = RunRef { project: run.project.clone(), name: run.name.clone() };
        let done = mission.tasks.iter().filter(|task| task.stage == Stage::Done).count();
        row![format!("{}\0{}", run.project.display(), run.name);
            run.name.clone().bold(),
            state(report),
            headline(&mission.brief.goal, 200),
            format!("{done}/{}", mission.tasks.len()),
            marks::cost(run.tally.usage),
            marks::when(run.started_at).dim(),
        ]
        .detail([Paragraph::new(marks::path(app, &run.project).dim())])
        .detail(question_or_failure(mission))
        .on(ENTER, "open", Action::Open(mission_screen(target.clone())))
        .bind(bindings(&target, report))
    });
    Ok(Page::rows(columns, rows)
        .empty("No missions yet. Start one with `muleteer mission start GOAL`.")
        .source(Source::Journal)
        .live(missions.iter().any(|report| report.status == RunStatus::Running)))
}

fn mission_screen(target: RunRef) -> Screen {
    let read = |tab: fn(&RunRef, &MissionReport) -> Page| {
        let target = target.clone();
        move |context: &UiContext| -> Result<Page, Fault> {
            let report = mission::report(&target.app(context), &target.name)?;
            let goal = headline(&report.mission.brief.goal, 130);
            Ok(tab(&target, &report)
                .header([Paragraph::with_lead(vec![state(&report).bold(), "  ".into()], goal)])
                .header(question_or_failure(&report.mission))
                .bind(bindings(&target, &report))
                .on('o', "its run", Action::Open(run::screen(target.clone())))
                .source(Source::Journal)
                .live(report.status == RunStatus::Running))
        }
    };
    Screen::new(target.name.clone(), "Tasks", read(tasks))
        .tab("Evidence", read(evidence))
        .tab("Goal and checks", read(brief))
}

fn state(MissionReport { status, mission, .. }: &MissionReport) -> Span<'static> {
    let name = mission.state().name().replace('_', " ");
    match mission.state() {
        MissionState::Completed if mission.applied => "✓ applied".green(),
        MissionState::Completed => format!("✓ {name}").green(),
        MissionState::Failed => format!("✗ {name}").red(),
        MissionState::Cancelled => format!("– {name}").dim(),
        _ if *status == RunStatus::Running => format!("● {name}").cyan(),
        MissionState::AwaitingUser => format!("? {name}").yellow(),
        MissionState::Planned => format!("– {name}").yellow(),
        MissionState::Planning | MissionState::Active => marks::run_status(*status),
    }
}

fn question_or_failure(mission: &Mission) -> Option<Paragraph> {
    let with_lead = |lead, text: &str| Paragraph::with_lead(lead, text.to_owned());
    let question = mission.question().map(|text| with_lead("question: ".yellow(), text));
    question.or_else(|| mission.failure().map(|text| with_lead("failed: ".red(), text)))
}

fn bindings(
    target: &RunRef,
    MissionReport { status, mission, .. }: &MissionReport,
) -> Vec<Binding> {
    let (name, mut bindings) = (&target.name, Vec::new());
    let (to_answer, to_apply, to_cancel) = (target.clone(), target.clone(), target.clone());
    match mission.state() {
        MissionState::Cancelled => return bindings,
        MissionState::Completed if mission.applied => return bindings,
        MissionState::Completed => {
            let apply = Action::background(format!("Applying {name}"), move |context| {
                context
                    .runtime
                    .block_on(changes::apply_mission(&to_apply.app(context), &to_apply.name))?;
                Ok(Action::Done(format!("Merged {} into its project.", to_apply.name)))
            });
            let effect = "Its branch is merged into what its project has checked out.";
            return vec![Binding::new(
                'm',
                "merge",
                apply.confirmed(format!("Apply {name}?"), effect),
            )];
        }
        _ if mission.question().is_some() && *status != RunStatus::Running => {
            let answer =
                Action::ask("Your answer, after which it goes on", "", move |context, text| {
                    let answer = Amendment::Answer(text.to_owned());
                    mission::amend(&to_answer.app(context), &to_answer.name, answer)?;
                    run_detached(&to_answer, context, Order::All)
                });
            bindings.push(Binding::new('r', "reply", answer));
        }
        _ => bindings.extend(target.stop_or_resume(*status)),
    }
    let cancel = Action::background(format!("Cancelling {name}"), move |context| {
        context.runtime.block_on(mission::cancel(&to_cancel.app(context), &to_cancel.name))?;
        Ok(Action::Done(format!("Cancelled {}.", to_cancel.name)))
    });
    let effect = "It stops for good, and its worktrees go. Its branch stays.";
    bindings.push(Binding::new('c', "cancel", cancel.confirmed(format!("Cancel {name}?"), effect)));
    bindings
}

fn run_detached(target: &RunRef, context: &UiContext, order: Order) -> Result<Action, Fault> {
    let pass = mission::resume(&target.app(context), &target.name, order, Choices::default())?;
    (context.detach)(&pass)?;
    Ok(Action::Done(format!("{} goes on in the background.", target.name)))
}

fn can_be_changed(report: &MissionReport) -> bool {
    report.status != RunStatus::Running && report.mission.check_open().is_ok()
}

fn tasks(target: &RunRef, report: &MissionReport) -> Page {
    let order = |key, label, order: Order, question: String| {
        let is_allowed =
            can_be_changed(report) && report.mission.admit_order(order.clone()).is_ok();
        let target = target.clone();
        let work =
            Action::background("Starting", move |cx| run_detached(&target, cx, order.clone()));
        let effect = "It works in the background, and may call models.";
        is_allowed.then(|| Binding::new(key, label, work.confirmed(question, effect)))
    };
    let line = |task: &Task| {
        let id = &task.spec.id;
        let run = order('t', "run task", Order::Run(id.clone()), format!("Run `{id}` alone?"));
        row![id;
            id.clone().bold(),
            task.spec.role.name(),
            task::stage(task),
            task::verdict(task),
            headline(&task.spec.objective, 200),
        ]
        .detail([Paragraph::new(headline(&task.spec.objective, 400))])
        .detail(task.reasons.iter().map(|reason| marks::checked(false, reason.clone())))
        .on(ENTER, "open", Action::Open(task::screen(target.clone(), id.clone())))
        .bind(run.filter(|_| task.stage != Stage::Done))
        .bind(order(
            'v',
            "verify",
            Order::Verify(Some(id.clone())),
            format!("Verify `{id}` again?"),
        ))
    };
    let columns = [
        Column::text("TASK"),
        Column::word("ROLE"),
        Column::word("STATE"),
        Column::word("VERDICT"),
        Column::text("OBJECTIVE").optional(),
    ];
    Page::rows(columns, report.mission.tasks.iter().map(line)).empty("There is no plan yet.")
}

fn evidence(target: &RunRef, report: &MissionReport) -> Page {
    let judge = |key, label, amendment: Amendment| {
        let is_allowed = can_be_changed(report) && report.mission.admit(amendment.clone()).is_ok();
        let target = target.clone();
        let work = Action::work(move |context| {
            mission::amend(&target.app(context), &target.name, amendment.clone())?;
            Ok(Action::Done("Saved. Later packets hold only accepted evidence.".into()))
        });
        is_allowed.then(|| Binding::new(key, label, work))
    };
    let line = |evidence: &Evidence| -> Row {
        let Evidence { id, state, summary, .. } = evidence;
        let route = evidence.route.as_ref().map(ToString::to_string).unwrap_or_default();
        let source = marks::dotted([evidence.step.clone(), route]);
        let mut text = vec![Paragraph::new(source.dim()), Paragraph::new(summary.clone())];
        text.extend(
            evidence.details.iter().map(|detail| Paragraph::with_lead("- ", detail.clone())),
        );
        let standing = match state {
            EvidenceState::Proposed => state.name().yellow(),
            EvidenceState::Accepted => state.name().green(),
            EvidenceState::Rejected => state.name().red(),
            EvidenceState::Stale => state.name().dim(),
        };
        let (accept, reject) = (Amendment::Accept(id.clone()), Amendment::Reject(id.clone()));
        row![id;
            id.as_str(),
            evidence.task.as_str(),
            standing,
            evidence.accepted_by.map_or("", |by| by.name()),
            headline(summary, 200),
        ]
        .detail(text.clone())
        .on(ENTER, "read", Action::show(id, Page::prose(text)))
        .bind(judge('a', "accept", accept).filter(|_| *state != EvidenceState::Accepted))
        .bind(judge('x', "reject", reject).filter(|_| *state != EvidenceState::Rejected))
    };
    let columns = [
        Column::word("ID"),
        Column::text("TASK"),
        Column::word("STATE"),
        Column::word("BY").optional(),
        Column::text("SUMMARY"),
    ];
    Page::rows(columns, report.mission.evidence.iter().map(line))
        .empty("No worker has reported yet.")
}

fn brief(_: &RunRef, MissionReport { mission, .. }: &MissionReport) -> Page {
    let mut text = vec![Paragraph::field("goal", mission.brief.goal.clone())];
    text.extend(mission.branch.clone().map(|branch| Paragraph::field("branch", branch)));
    text.extend(mission.brief.checks.iter().map(|check| Paragraph::field("check", check.clone())));
    text.push(Paragraph::default());
    text.extend(mission.results().iter().flat_map(task::check));
    Page::prose(text)
}
