//! `health`.

use clap::Subcommand;
use jiff::Timestamp;
use muleteer_app::App;
use muleteer_app::admin::routes::{HealthReport, TroubleReport};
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
        let health = app.health();
        return Ok(output.report_fields(&health, |paint| show(&health, paint)));
    };
    let HealthReport { troubles, throttles } = app.reset_health()?;
    let cleared = troubles.len() + throttles.len();
    Ok(output.report_fields(&json!({ "cleared": cleared }), |_| {
        format!("cleared {}; every route is healthy\n", text::counted(cleared, "record"))
    }))
}

fn show(HealthReport { troubles, throttles }: &HealthReport, paint: Paint) -> String {
    if troubles.is_empty() && throttles.is_empty() {
        return "every route is healthy\n".to_owned();
    }
    let now = Timestamp::now();
    let ends =
        |at| if at > now { format!("in {}", figures::span(now, at)) } else { "now".to_owned() };
    let trouble = |trouble: &TroubleReport| {
        [
            inline(&trouble.name),
            paint.yellow(&trouble.state.replace('_', " ")),
            trouble.until.map_or_else(|| "next run".to_owned(), ends),
            inline(&trouble.fault.message),
        ]
    };
    let throttled = throttles.iter().map(|throttle| {
        let why = format!(
            "rate limits brought it from {} steps at once to {}",
            throttle.ceiling, throttle.limit
        );
        [inline(&throttle.provider), paint.yellow("slowed"), ends(throttle.until), why]
    });
    tabulate(["WHAT", "STATE", "ENDS", "WHY"], troubles.iter().map(trouble).chain(throttled), paint)
}
