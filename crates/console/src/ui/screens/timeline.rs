//! When each attempt of a run was at work. The idle time between passes is left out.

use jiff::Timestamp;
use muleteer_app::view::details::RunDetails;
use muleteer_app::view::log::LogEntry;
use muleteer_core::{RunStatus, StepStatus};
use ratatui::style::Stylize as _;

use super::control::RunRef;
use super::{marks, run};
use crate::clock::{Clock, outcome};
use crate::figures;
use crate::ui::page::{Bar, Column, Page, Paragraph, row};

pub(super) fn page(run: &RunRef, details: &RunDetails, _: &[LogEntry]) -> Page {
    let mut passes = details.passes.clone();
    if let (RunStatus::Running, Some((_, end))) = (details.report.status, passes.last_mut()) {
        *end = Timestamp::now();
    }
    let clock = Clock::new(&passes);
    let whole = clock.length().as_secs_f64().max(f64::EPSILON);

    let columns = [Column::number("TIME"), Column::text("▆ ended well  ▒ failed  ░ unfinished")];
    run::outline(run, details, &columns, |step, details| {
        let bars = details.attempts.iter().enumerate().map(|(index, attempt)| {
            let start = clock.elapsed_at(attempt.started_at);
            Bar {
                from: start.as_secs_f64() / whole,
                to: (start + clock.length_of(attempt)).as_secs_f64() / whole,
                symbol: match outcome(attempt, step.status, index + 1 == details.attempts.len()) {
                    StepStatus::Ok => "▆".green(),
                    StepStatus::Error => "▒".red(),
                    StepStatus::Running => "░".cyan(),
                    _ => "░".yellow(),
                },
            }
        });
        let hour = |at| figures::local(at, "%H:%M:%S");
        let began =
            details.attempts.first().map(|first| format!("from {}", hour(first.started_at)));
        let ended = details.attempts.last().and_then(|last| last.ended_at);
        let hours = began.into_iter().chain(ended.map(|at| format!("to {}", hour(at))));
        let lead = vec![marks::step_status(step), "  ".into()];
        row![&step.id; marks::known(run::time(step, details)), bars.collect::<Vec<_>>()]
            .detail([Paragraph::with_lead(lead, hours.collect::<Vec<_>>().join(" "))])
    })
}
