//! `status`, `logs` and `stop`.

use std::ops::ControlFlow;

use muleteer_app::{App, run, view};
use muleteer_core::Fault;
use serde_json::json;

use crate::exit::Exit;
use crate::show::{self, Output};

/// How many of the newest runs the table has. The JSON has them all.
const LISTED: u16 = 100;

pub(super) fn list(app: &App, output: Output) -> Result<Exit, Fault> {
    let (runs, older) =
        if output.json { (view::runs::list(app)?, 0) } else { view::runs::newest(app, LISTED)? };
    Ok(output.report_fields(&json!({ "runs": runs }), |paint| {
        show::run::list(&runs, older, app.folders().home.as_deref(), paint)
    }))
}

pub(super) fn status(app: &App, run: &str, output: Output) -> Result<Exit, Fault> {
    let report = view::runs::report(app, run)?;
    Ok(output.report(&report.document(), |paint| show::run::status(&report, paint)))
}

pub(super) fn stop(app: &App, run: &str, output: Output) -> Result<Exit, Fault> {
    let was_running = run::stop(app, run)?;
    let report = view::runs::report(app, run)?;
    Ok(output.report(&report.document(), |paint| {
        let preface =
            if was_running { String::new() } else { format!("run {run} was not running\n") };
        preface + &show::verdict::text(&report, paint)
    }))
}

pub(super) fn logs(
    app: &App,
    run: &str,
    step: Option<&str>,
    follow: bool,
    output: Output,
) -> Result<Exit, Fault> {
    let mut printer = show::log::Printer::new(step.is_some(), output);
    let mut exit = Exit::Ok;
    view::log::read(app, run, step, follow, |entry| match printer.print(&entry) {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => {
            exit = output.unprinted(&error);
            ControlFlow::Break(())
        }
    })?;
    Ok(exit)
}
