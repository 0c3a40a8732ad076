//! `status`.

use clap::Args;
use muleteer_app::{App, view};
use muleteer_core::Fault;
use serde_json::json;

use crate::exit::Exit;
use crate::show;
use crate::show::Output;

/// How many of the newest runs the table lists. The JSON has them all.
const LISTED: u16 = 100;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// The run's name, or `last`
    run: Option<String>,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Some(run) = flags.run else { return list(app, output) };
    let report = view::runs::report(app, &run)?;
    Ok(output.report(&report.document(), |paint| show::run::status(&report, paint)))
}

fn list(app: &App, output: Output) -> Result<Exit, Fault> {
    let (runs, older) =
        if output.json { (view::runs::list(app)?, 0) } else { view::runs::newest(app, LISTED)? };
    Ok(output.report_fields(&json!({ "runs": runs }), |paint| {
        show::run::list(&runs, older, app.folders().home.as_deref(), paint)
    }))
}
