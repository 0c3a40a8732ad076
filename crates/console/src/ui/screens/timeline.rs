//! When each attempt of a run was at work. The idle time between passes is left out.

use jiff::Timestamp;
use muleteer_app::Entry;
use muleteer_app::report::Details;
use muleteer_core::{RunStatus, StepStatus};
use ratatui::style::Stylize as _;

use super::control::RunRef;
use super::{marks, run};
use crate::figures;
use crate::ui::page::{Bar, Column, Page, Paragraph, row};

pub(super) fn page(run: &RunRef, details: &Details, _: &[Entry]) -> Page {
    let mut passes = details.passes.clone();
    if let (RunStatus::Running, Some((_, end))) = (details.report.status, passes.last_mut()) {
        *end = Timestamp::now();
    }
    let elapsed = |at: Timestamp| -> f64 {
        let parts = passes.iter().map(|&(from, to)| from.duration_until(at.min(to)).as_secs_f64());
        parts.map(|seconds| seconds.max(0.0)).sum()
    };
    let whole = elapsed(Timestamp::MAX).max(f64::EPSILON);
    // An attempt that was killed lasted as long as its pass.
    let end_of_pass = |at| passes.iter().rfind(|(from, _)| *from <= at).map_or(at, |(_, to)| *to);

    let columns = [Column::number("TIME"), Column::text("▆ ended well  ▒ failed  ░ unfinished")];
    run::outline(run, details, &columns, |step, details| {
        let bars = details.attempts.iter().map(|attempt| Bar {
            from: elapsed(attempt.started_at) / whole,
            to: elapsed(attempt.ended_at.unwrap_or_else(|| end_of_pass(attempt.started_at)))
                / whole,
            ink: match (attempt.ended_at, &attempt.fault) {
                (Some(_), None) => "▆".green(),
                (Some(_), Some(_)) => "▒".red(),
                (None, _) if step.status == StepStatus::Running => "░".cyan(),
                (None, _) => "░".yellow(),
            },
        });
        let clock = |at| figures::local(at, "%H:%M:%S");
        let began =
            details.attempts.first().map(|first| format!("from {}", clock(first.started_at)));
        let ended = details.attempts.last().and_then(|last| last.ended_at);
        let hours = began.into_iter().chain(ended.map(|at| format!("to {}", clock(at))));
        let lead = vec![marks::step_status(step), "  ".into()];
        row![&step.id; marks::known(run::time(step, details)), bars.collect::<Vec<_>>()]
            .detail([Paragraph::led(lead, hours.collect::<Vec<_>>().join(" "))])
    })
}
