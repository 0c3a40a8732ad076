//! The routes, providers and keys that runs are avoiding.

use jiff::Timestamp;
use muleteer_app::admin::health::HealthReport;
use muleteer_app::{App, admin};
use muleteer_core::text::counted;
use ratatui::style::Stylize as _;

use super::marks;
use crate::figures;
use crate::ui::action::{Action, Binding, Screen};
use crate::ui::page::{Column, Page, Paragraph, row};

const COLUMNS: [Column; 4] =
    [Column::text("WHAT"), Column::word("STATE"), Column::word("ENDS"), Column::text("WHY")];

pub(super) fn screen() -> Screen {
    Screen::new("Health", "Health", |context| Ok(page(&context.app)))
}

fn page(app: &App) -> Page {
    let (HealthReport { outages, throttles }, now) = (admin::health::report(app), Timestamp::now());
    let ends = |at| if at > now { format!("in {}", figures::span(now, at)) } else { "now".into() };
    let failing = outages.iter().map(|outage| {
        let history = format!(
            "{}, the last on {}",
            counted(outage.failures as usize, "failure"),
            marks::when(outage.since)
        );
        row![format!("{:?} {}", outage.scope, outage.name);
            outage.name.as_str(),
            outage.state.to_string().yellow(),
            outage.until.map_or_else(|| "next run".into(), ends),
            outage.fault.message.as_str(),
        ]
        .detail([Paragraph::new(history.dim())])
        .detail(Paragraph::error(&outage.fault))
    });
    let slowed = throttles.iter().map(|throttle| {
        let why = format!("from {} steps at once to {}", throttle.ceiling, throttle.limit);
        row![&throttle.provider; throttle.provider.as_str(), "slowed".yellow(), ends(throttle.until), why]
    });
    let rows: Vec<_> = failing.chain(slowed).collect();
    let reset = Action::work(|context| {
        admin::health::reset(&context.app)?;
        Ok(Action::Done("Every route counts as healthy again.".into()))
    });
    let reset =
        reset.confirmed("Reset health?", "Runs will try every route and key again at once.");
    let reset = (!rows.is_empty()).then(|| Binding::new('x', "reset", reset));
    let counts_down = outages.iter().any(|outage| outage.until > Some(now));
    Page::rows(COLUMNS, rows)
        .empty("Every route is healthy. Cooldowns, spent quota and refused keys appear here.")
        .bind(reset)
        .live(counts_down || !throttles.is_empty())
}
