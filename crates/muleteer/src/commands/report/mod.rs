//! `report`.

use std::fs;
use std::path::PathBuf;

use clap::Subcommand;
use muleteer_app::App;
use muleteer_core::{Fault, FaultKind, text};
use serde_json::json;

use super::routes::report;
use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::inline;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Write a run as one HTML page, which works offline
    ///
    /// It has the step graph, a timeline, costs, and each step's prompt, answer, attempts and diff.
    /// For a run of `parity`, it also has the scorecard.
    Report {
        /// The run's name
        run: String,
        /// The file to write [default: muleteer-RUN.html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub(crate) fn dispatch(
    Command::Report { run, output: file }: Command,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let details = app.details(&run)?;
    let scorecard = app.scorecard(&details.report.run)?;
    let file = file.unwrap_or_else(|| format!("muleteer-{}.html", text::slug(&run)).into());
    let file = app.place().cwd.join(file);
    fs::write(&file, muleteer_console::report::page(&details, scorecard.as_ref())).map_err(
        |error| {
            Fault::new(FaultKind::Workspace, format!("cannot write {}: {error}", file.display()))
                .hint("give --output a file in a folder that exists and that you can write")
        },
    )?;
    let file = file.to_string_lossy();
    Ok(report(output, &json!({ "run": run, "output": file }), |_| format!("{}\n", inline(&file))))
}
