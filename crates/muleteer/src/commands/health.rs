//! `health`.

use clap::Subcommand;
use jiff::Timestamp;
use muleteer_app::admin::health::{HealthReport, Outage};
use muleteer_app::{App, admin};
use muleteer_core::{Fault, text};
use serde_json::json;

use crate::exit::Exit;
use crate::show::paint::{Paint, inline};
use crate::show::table::tabulate;
use crate::show::{Output, figures};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Forget every cooldown, block and lowered concurrency
    Reset,
}

pub(super) fn run(command: Option<Command>, app: &App, output: Output) -> Result<Exit, Fault> {
    let Some(Command::Reset) = command else {
        let health = admin::health::report(app);
        return Ok(output.report_fields(&health, |paint| show(&health, paint)));
    };
    let HealthReport { outages, throttles } = admin::health::reset(app)?;
    let cleared = outages.len() + throttles.len();
    Ok(output.report_fields(&json!({ "cleared": cleared }), |_| {
        format!("cleared {}; every route is healthy\n", text::counted(cleared, "record"))
    }))
}

fn show(HealthReport { outages, throttles }: &HealthReport, paint: Paint) -> String {
    if outages.is_empty() && throttles.is_empty() {
        return "every route is healthy\n".to_owned();
    }
    let now = Timestamp::now();
    let ends =
        |at| if at > now { format!("in {}", figures::span(now, at)) } else { "now".to_owned() };
    let outage = |outage: &Outage| {
        [
            inline(&outage.name),
            paint.yellow(&outage.state.to_string()),
            outage.until.map_or_else(|| "next run".to_owned(), ends),
            inline(&outage.fault.message),
        ]
    };
    let throttled = throttles.iter().map(|throttle| {
        let why = format!(
            "rate limits brought it from {} steps at once to {}",
            throttle.ceiling, throttle.limit
        );
        [inline(&throttle.provider), paint.yellow("slowed"), ends(throttle.until), why]
    });
    tabulate(["WHAT", "STATE", "ENDS", "WHY"], outages.iter().map(outage).chain(throttled), paint)
}
