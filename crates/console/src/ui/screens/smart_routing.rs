//! Smart Routing: its settings, and the behaviours that it has learned.

use muleteer_app::admin::triage::{Rule, Source};
use muleteer_app::{App, admin};
use muleteer_core::Fault;
use muleteer_core::text::counted;
use ratatui::style::Stylize as _;

use super::marks;
use super::settings::Form;
use crate::ui::action::{Action, Binding};
use crate::ui::page::{Column, Page, Paragraph, Row, row};

const COLUMNS: [Column; 6] = [
    Column::number("ID"),
    Column::text("TASKS LIKE"),
    Column::word("RUN AS"),
    Column::word("STATE"),
    Column::word("SOURCE"),
    Column::number("CHOSEN").optional(),
];

pub(super) fn settings(app: &App) -> Result<Page, Fault> {
    let settings = admin::settings::load(app)?;
    let own = &settings.smart_routing;
    let try_out = Action::ask("A prompt to try; no model is called", "", |context, prompt| {
        let found = admin::triage::classify_locally(&context.app, prompt)?;
        let text = [
            Paragraph::field("decision", found.assessment.decision.to_string().bold()),
            Paragraph::field("because", found.assessment.reason),
            Paragraph::field("read as", found.signature.to_string()),
        ];
        let notices = found.notices.into_iter().map(Paragraph::note);
        Ok(Action::show(prompt, Page::prose(text.into_iter().chain(notices))))
    });
    Ok(Form::new(app, &settings)
        .table(&["smart_routing"])
        .switch("enabled", own.enabled, "suggest a mission where a prompt deserves one")
        .value("triage", own.triage.as_ref(), "the model or #group for unclear prompts")
        .value("triage_timeout", Some(own.triage_timeout.as_secs()), "seconds for its answer")
        .switch("memory", own.memory, "follow the learned behaviours")
        .switch("learn", own.learn, "learn from repeated choices")
        .page()
        .on('p', "try a prompt", try_out))
}

pub(super) fn learned(app: &App) -> Result<Page, Fault> {
    let rules = admin::memory::rules(app)?;
    let learned = rules.iter().filter(|rule| rule.source == Source::Learned).count();
    let forget = Action::work(|context| {
        let forgotten = admin::memory::forget_learned(&context.app)?;
        Ok(Action::Done(format!("Forgot {}.", counted(forgotten.len(), "rule"))))
    });
    let forget = forget.confirmed(
        format!("Forget {}?", counted(learned, "learned rule")),
        "Those that you chose with \"always\" stay.",
    );
    let reset = Action::work(|context| {
        let kept = admin::memory::reset(&context.app)?.map(|file| marks::path(&context.app, &file));
        Ok(Action::Done(
            kept.map(|file| format!("The old rules are in {file}.")).unwrap_or_default(),
        ))
    });
    let reset = reset.confirmed("Reset routing memory?", "Every rule goes. A copy is kept.");
    Ok(Page::rows(COLUMNS, rules.iter().map(line))
        .empty(
            "Nothing has been learned. What you choose when a mission is suggested appears here.",
        )
        .bind((learned > 0).then(|| Binding::new('f', "forget learned", forget)))
        .bind((!rules.is_empty()).then(|| Binding::new('x', "reset", reset))))
}

fn line(rule: &Rule) -> Row {
    let (id, enabled) = (rule.id, rule.enabled);
    let switch = Action::work(move |context| {
        let rule = admin::memory::set_enabled(&context.app, id, !enabled)?;
        Ok(Action::Done(format!("Rule {id} is {}.", rule.state())))
    });
    let forget = Action::work(move |context| {
        admin::memory::forget(&context.app, id)?;
        Ok(Action::Done(format!("Forgot rule {id}.")))
    });
    let last = format!("last chosen {}", marks::when(rule.updated_at));
    row![id;
        id.to_string(),
        rule.signature.to_string(),
        rule.action.to_string().bold(),
        if enabled { rule.state().green() } else { rule.state().dim() },
        rule.source.to_string(),
        rule.choices.to_string(),
    ]
    .detail([Paragraph::new(rule.signature.to_string()), Paragraph::new(last.dim())])
    .on(' ', if enabled { "disable" } else { "enable" }, switch)
    .on(
        'd',
        "forget",
        forget.confirmed(format!("Forget rule {id}?"), rule.signature.to_string()),
    )
}
