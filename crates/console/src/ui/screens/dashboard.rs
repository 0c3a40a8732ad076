//! Every project's runs, with those that are running first.

use std::collections::HashMap;
use std::path::Path;

use muleteer_app::view::document::RunSummary;
use muleteer_app::view::follow::Follower;
use muleteer_app::{App, RunView, view};
use muleteer_core::text::counted;
use muleteer_core::{Fault, RunStatus, StepStatus};
use parking_lot::Mutex;
use ratatui::style::Stylize as _;
use ratatui::text::{Line, Span};

use super::control::RunRef;
use super::{marks, run};
use crate::figures;
use crate::ui::action::{Action, ENTER, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, Source, row};
use crate::ui::typeset::width;

const COLUMNS: [Column; 10] = [
    Column::text("RUN"),
    Column::word("STATUS"),
    Column::text("PROGRAM"),
    Column::number("STEPS"),
    Column::word("").optional(),
    Column::number("COST"),
    Column::text("PROJECT"),
    Column::word("STARTED").optional(),
    Column::number("TOKENS").optional(),
    Column::text("NOW").optional(),
];

pub(super) fn screen() -> Screen {
    let followers = Mutex::new(HashMap::new());
    Screen::new("Runs", "Runs", move |context| page(&context.app, &mut followers.lock()))
}

fn page(app: &App, followers: &mut HashMap<RunRef, Follower>) -> Result<Page, Fault> {
    let mut runs = view::runs::list(app)?;
    runs.sort_by_key(|run| run.status != RunStatus::Running);
    let (mut earlier, mut views) = (std::mem::take(followers), HashMap::new());
    for run in runs.iter().take_while(|run| run.status == RunStatus::Running).map(run_ref) {
        let mut follower = earlier.remove(&run).unwrap_or_else(|| run.follower(None));
        // One run that cannot be read must not hide the others. Opening it says why.
        views.extend(follower.report(app).ok().map(|report| (run.clone(), report.view)));
        followers.insert(run, follower);
    }
    let (header, is_live, app) = (summary(&runs, &views), !followers.is_empty(), app.clone());
    Ok(Page::table(COLUMNS, runs, move |run| line(&app, run, views.get(&run_ref(run))))
        .header(header)
        .empty(
            "No runs yet. Start one with `muleteer task PROMPT` or `muleteer run WORKFLOW`, \
             and it appears here. With `--simulate` it needs no key.",
        )
        .source(Source::Journal)
        .live(is_live))
}

fn run_ref(run: &RunSummary) -> RunRef {
    RunRef { project: run.project.clone().into(), name: run.run.clone() }
}

fn summary(runs: &[RunSummary], views: &HashMap<RunRef, RunView>) -> Option<Paragraph> {
    use RunStatus::{Failed, Interrupted, Partial, Paused, Running};
    let mut lead = Line::from(format!("{}  ", counted(runs.len(), "run")).bold());
    for status in [Running, Paused, Failed, Partial, Interrupted] {
        let count = runs.iter().filter(|run| run.status == status).count();
        let style = marks::run_status(status).style;
        lead.extend(
            (count > 0).then(|| Span::styled(format!("{count} {}  ", status.name()), style)),
        );
    }
    let steps = views.values().flat_map(|view| &view.steps);
    let at_work = steps.filter(|step| step.status == StepStatus::Running).count();
    let real = || runs.iter().filter(|run| !run.simulated).map(|run| run.totals.usage);
    let spent = real().filter_map(|usage| usage.cost).reduce(|sum, cost| sum + cost);
    let is_partial = real().any(|usage| usage.cost.is_none() && usage.tokens.total() > 0);
    let parts = [
        (at_work > 0).then(|| format!("{} at work", counted(at_work, "agent"))),
        spent.map(|spent| {
            format!("{}{} spent", if is_partial { "over " } else { "" }, figures::dollars(spent))
        }),
    ];
    (!runs.is_empty())
        .then(|| Paragraph::with_lead(lead, marks::dotted(parts.into_iter().flatten()).dim()))
}

fn line(app: &App, run: &RunSummary, view: Option<&RunView>) -> Row {
    let (target, project, totals) = (run_ref(run), Path::new(&run.project), run.totals);
    let steps = view.iter().flat_map(|view| &view.steps);
    let at_work: Vec<_> = steps.filter(|step| step.status == StepStatus::Running).collect();
    let now: Vec<_> = at_work.iter().take(8).map(|step| step.label.as_str()).collect();
    let facts = [
        marks::path(app, project),
        format!("started {}", marks::when(run.started_at)),
        figures::usage(totals.usage),
    ];
    let widest = at_work.iter().map(|step| width(&step.label)).max().unwrap_or_default();
    let activity = at_work.iter().take(20).map(|step| {
        let gap = " ".repeat(widest.min(30).saturating_sub(width(&step.label)) + 2);
        let lead = vec!["● ".cyan(), step.label.clone().bold(), gap.into()];
        Paragraph::with_lead(lead, marks::step_remark(step))
    });
    row![format!("{}\0{}", run.project, run.run);
        run.run.clone().bold(),
        marks::run_status(run.status),
        run.program.as_str(),
        format!("{}/{}", run.answered, totals.steps),
        marks::meter(run.answered as f64 / totals.steps.max(1) as f64, 6),
        if run.simulated { "simulated".dim() } else { marks::cost(totals.usage) },
        project.file_name().unwrap_or(project.as_os_str()).to_string_lossy().into_owned(),
        marks::when(run.started_at).dim(),
        marks::tokens(totals.usage),
        now.join(", "),
    ]
    .detail([Paragraph::new(marks::dotted(facts).dim())])
    .detail(activity)
    .on(ENTER, "open", Action::Open(run::screen(target.clone())))
    .bind(target.stop_or_resume(run.status))
}
