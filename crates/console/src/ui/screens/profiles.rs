//! Mission profiles, and the budgets and standards of every run.

use muleteer_app::admin::routes::RouteQuery;
use muleteer_app::run::mission::Bounds;
use muleteer_app::{App, admin};
use muleteer_config::Settings;
use muleteer_core::{Fault, FaultKind};
use ratatui::style::Stylize as _;

use super::marks;
use super::settings::Form;
use crate::figures;
use crate::ui::action::{Action, Binding, ENTER, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, row};

const DEFAULT: &str = "default";

const COLUMNS: [Column; 6] = [
    Column::text("PROFILE"),
    Column::number("TASKS"),
    Column::number("REPAIRS"),
    Column::number("REPLANS"),
    Column::number("COST"),
    Column::text("CHECKS"),
];

pub(super) fn list(app: &App) -> Result<Page, Fault> {
    let settings = admin::settings::load(app)?;
    let named = settings.missions.keys().map(String::as_str).filter(|&name| name != DEFAULT);
    let rows = [DEFAULT].into_iter().chain(named).map(|name| line(&settings, name));
    let (program, role) = (Some("mission".into()), Some("boss".into()));
    let planner =
        match admin::routes::explain(app, RouteQuery { program, role, ..RouteQuery::default() }) {
            Ok(found) => found.route.to_string().into(),
            Err(fault) => fault.message.red(),
        };
    let new = Action::ask("The new profile's name", "", |_, name| match name {
        "" => Err(Fault::new(FaultKind::Usage, "the name is empty")),
        name => Ok(Action::Open(editor(name.to_owned()))),
    });
    Ok(Page::rows(COLUMNS, rows.collect::<Result<Vec<_>, _>>()?)
        .header([Paragraph::with_lead("Planner  ".bold(), planner)])
        .on('n', "new", new))
}

pub(super) fn budgets(app: &App) -> Result<Page, Fault> {
    let settings = admin::settings::load(app)?;
    let (limits, profile) = (&settings.limits, settings.mission_profile(None)?);
    let repairs = profile.max_repairs.unwrap_or(Bounds::default().max_repairs);
    let may_change_tests = profile.may_change_tests.unwrap_or_default();
    Ok(Form::new(app, &settings)
        .table(&["limits"])
        .heading("A run's budget")
        .value("max_cost", limits.max_cost, "dollars; unpriced routes are refused")
        .value("max_output_tokens", limits.max_output_tokens, "tokens that its models write")
        .value("max_steps", Some(limits.max_steps), "steps that it may start")
        .value("concurrency", Some(limits.concurrency), "steps at once")
        .heading("A step's budget")
        .value("max_turns", Some(limits.max_turns), "turns of its agent")
        .value("max_tool_calls", limits.max_tool_calls, "tool calls")
        .value("step_timeout", Some(limits.step_timeout), "seconds for an attempt")
        .value("stall_timeout", Some(limits.stall_timeout), "seconds with no sign of life")
        .table(&["missions", DEFAULT])
        .heading("A mission's quality")
        .list("checks", profile.checks.as_deref(), "commands that its work must pass")
        .value("max_repairs", Some(repairs), "repairs of a rejected task")
        .switch("may_change_tests", may_change_tests, "it may edit existing tests to pass a check")
        .page())
}

fn line(settings: &Settings, name: &str) -> Result<Row, Fault> {
    let (profile, usual) = (settings.mission_profile(Some(name))?, Bounds::default());
    let to_delete = name.to_owned();
    let delete = Action::work(move |context| {
        let file = admin::settings::change(&context.app, &["missions", &to_delete], "")?;
        Ok(Action::Done(format!("Deleted in {}.", marks::path(&context.app, &file))))
    });
    let delete = delete.confirmed(format!("Delete `{name}`?"), "It leaves the settings.");
    Ok(row![name;
        name.to_owned().bold(),
        profile.max_tasks.unwrap_or(usual.max_tasks).to_string(),
        profile.max_repairs.unwrap_or(usual.max_repairs).to_string(),
        profile.max_replans.unwrap_or(usual.max_replans).to_string(),
        marks::known(profile.max_cost.map(figures::dollars)),
        marks::known(profile.checks.map(|checks| checks.join("; "))),
    ]
    .on(ENTER, "edit", Action::Open(editor(name.to_owned())))
    .bind(settings.missions.contains_key(name).then(|| Binding::new('d', "delete", delete))))
}

fn editor(name: String) -> Screen {
    Screen::new(name.clone(), "Profile", move |context| {
        let settings = admin::settings::load(&context.app)?;
        let own = settings.missions.get(&name).cloned();
        let advice = match own {
            Some(_) => "What a profile leaves out is inherited.",
            None => "The profile is saved once it has a value.",
        };
        let own = own.unwrap_or_default();
        Ok(Form::new(&context.app, &settings)
            .table(&["missions", &name])
            .value("max_tasks", own.max_tasks, "tasks in one plan")
            .value("max_repairs", own.max_repairs, "repairs of a rejected task")
            .value("max_replans", own.max_replans, "plans after the first")
            .value("max_cost", own.max_cost, "dollars for the whole mission")
            .value("may_change_tests", own.may_change_tests, "true lets it edit existing tests")
            .list("checks", own.checks.as_deref(), "commands that its work must pass")
            .page()
            .header([Paragraph::new(advice.dim())]))
    })
}
