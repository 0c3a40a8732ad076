//! Diagnostics, and backups.

use jiff::{SignedDuration, Timestamp};
use muleteer_app::admin::backup::{Backup, Part};
use muleteer_app::admin::doctor::{Check, Severity};
use muleteer_app::{App, admin};
use muleteer_core::text::counted;
use muleteer_core::{Fault, FaultKind};
use ratatui::style::Stylize as _;

use super::marks;
use crate::figures;
use crate::ui::UiContext;
use crate::ui::action::{Action, Binding, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, Source, row};

const COLUMNS: [Column; 4] = [
    Column::text("BACKUP"),
    Column::word("MADE"),
    Column::text("HOLDS"),
    Column::number("SIZE").optional(),
];

pub(super) fn screen() -> Screen {
    Screen::new("System", "Diagnostics", |context| Ok(diagnostics(&context.app)))
        .tab("Backups", |context| backups(&context.app))
}

fn diagnostics(app: &App) -> Page {
    let diagnosis = admin::doctor::diagnose(app);
    let count = |status| diagnosis.checks.iter().filter(|check| check.status == status).count();
    let summary = match count(Severity::Problem) {
        0 => "No problem  ".green(),
        problems => format!("{}  ", counted(problems, "problem")).red(),
    };
    let facts = [
        counted(count(Severity::Warning), "warning"),
        format!("Muleteer {} on {}", diagnosis.version, diagnosis.system),
    ];
    let lines = diagnosis.checks.iter().flat_map(|Check { area, status, message, hint }| {
        let mark = match status {
            Severity::Ok => "✓ ".green(),
            Severity::Warning => "! ".yellow(),
            Severity::Problem => "✗ ".red(),
        };
        let finding =
            Paragraph::with_lead(vec![mark, format!("{area:<12}").bold()], message.clone());
        let hint =
            hint.clone().map(|hint| Paragraph::with_lead(format!("{:>14}", "hint: ").cyan(), hint));
        [finding].into_iter().chain(hint)
    });
    Page::prose(lines)
        .header([Paragraph::with_lead(summary.bold(), marks::dotted(facts))])
        .on('r', "check again", Action::Done(String::new()))
        .source(Source::Probe)
}

fn backups(app: &App) -> Result<Page, Fault> {
    let create = Action::background("Backing up", |context| {
        let created = admin::backup::create(&context.app, None)?;
        let done = Action::Done(format!("Made {}.", created.backup.name));
        Ok(Action::Select(created.backup.name).then(done.with_notices("Backup", created.notices)))
    });
    let prune =
        Action::ask("Remove the runs that have been idle for how many days?", "30", offer_pruning);
    Ok(Page::rows(COLUMNS, admin::backup::list(app)?.iter().map(|backup| line(app, backup)))
        .empty(
            "No backup yet. Press n to make one of the settings, the journal and routing memory. \
             It never holds keys, trust or health.",
        )
        .on('n', "new", create)
        .on('p', "prune old runs", prune))
}

fn line(app: &App, backup: &Backup) -> Row {
    let parts = backup.parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let restore = |only: &[Part]| offer_restore(backup.name.clone(), only.to_vec());
    let each = backup.parts.iter().map(|&part| (format!("only the {part}"), "", restore(&[part])));
    let restore = match backup.parts.len() {
        ..2 => restore(&[]),
        _ => Action::choose(
            "Restore",
            [("all of it".into(), "", restore(&[]))].into_iter().chain(each),
        ),
    };
    let facts =
        [Some(marks::path(app, &backup.path)), backup.runs.map(|runs| counted(runs, "run"))];
    row![&backup.name;
        backup.name.as_str(),
        marks::when(backup.created_at),
        if backup.problem.is_some() { "unusable".red() } else { parts.into() },
        figures::bytes(backup.bytes),
    ]
    .detail([Paragraph::new(marks::dotted(facts.into_iter().flatten()).dim())])
    .detail(backup.problem.clone().map(Paragraph::note))
    .bind(backup.problem.is_none().then(|| Binding::new('r', "restore", restore)))
}

/// The backup is checked again after the answer, so that nothing stays unpacked while the user
/// decides.
fn offer_restore(name: String, only: Vec<Part>) -> Action {
    Action::background("Checking the backup", move |context| {
        let effects =
            admin::backup::prepare_restore(&context.app, &name, &only)?.effects.join("\n");
        let (question, name, only) = (format!("Restore {name}?"), name.clone(), only.clone());
        let restore = Action::background("Restoring", move |context| {
            let restored = admin::backup::prepare_restore(&context.app, &name, &only)?.apply()?;
            let undo = restored.undo.map(|undo| format!(" To undo it, restore {undo}."));
            let aside = restored.set_aside.map(|file| {
                format!("the damaged journal is in {}", marks::path(&context.app, &file))
            });
            let done = Action::Done(format!("Restored.{}", undo.unwrap_or_default()));
            Ok(done.with_notices("Restored", aside))
        });
        Ok(restore.confirmed(question, effects))
    })
}

fn offer_pruning(context: &UiContext, days: &str) -> Result<Action, Fault> {
    let days: u16 = days.parse().map_err(|_| {
        Fault::new(FaultKind::Usage, format!("`{days}` is not a whole number of days"))
    })?;
    let (age, asked_at) = (SignedDuration::from_hours(24 * i64::from(days)), Timestamp::now());
    let preview = context.runtime.block_on(admin::prune::older_than(&context.app, age, true))?;
    if preview.removed.is_empty() {
        return Ok(Action::Done("No run that old can be removed.".into()));
    }
    let prune = Action::background("Pruning", move |context| {
        // Keep the same cutoff, so that only the runs that were shown are removed.
        let age = age + asked_at.duration_until(Timestamp::now());
        let pruned =
            context.runtime.block_on(admin::prune::older_than(&context.app, age, false))?;
        Ok(Action::Done(format!("Removed {}.", counted(pruned.removed.len(), "run"))))
    });
    let names: Vec<_> = preview.removed.iter().map(|run| run.run.as_str()).collect();
    Ok(prune
        .confirmed(format!("Remove {} for good?", counted(names.len(), "run")), names.join(", ")))
}
