//! `trust`.

use std::path::PathBuf;

use clap::Subcommand;
use muleteer_app::admin::trust::TrustReport;
use muleteer_app::{App, admin};
use muleteer_core::Fault;
use serde_json::json;

use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::inline_path;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Trust a project. This is what `trust` does by itself
    Grant {
        /// A folder of the project [default: this one]
        folder: Option<PathBuf>,
    },
    /// Say whether this project is trusted, and list those that are
    Show,
    /// Stop trusting a project
    Revoke {
        /// A folder of the project [default: this one]
        folder: Option<PathBuf>,
    },
}

pub(super) fn run(command: Option<Command>, app: &App, output: Output) -> Result<Exit, Fault> {
    let report = match command.unwrap_or(Command::Grant { folder: None }) {
        Command::Grant { folder } => admin::trust::grant(app, folder.as_deref())?,
        Command::Revoke { folder } => admin::trust::revoke(app, folder.as_deref())?,
        Command::Show => {
            let (TrustReport { project, trusted, .. }, projects) = admin::trust::show(app)?;
            let document = json!({ "project": project.to_string_lossy(), "trusted": trusted, "projects": projects });
            return Ok(output.report_fields(&document, |_| {
                let others = projects.iter().filter(|other| **other != project);
                let others: String =
                    others.map(|other| format!("{} is trusted\n", inline_path(other))).collect();
                format!(
                    "{} (this project) is {}trusted\n{others}",
                    inline_path(&project),
                    if trusted { "" } else { "not " }
                )
            }));
        }
    };
    let state = match (report.trusted, report.changed) {
        (true, true) => "is now trusted: its .muleteer/config.toml applies",
        (true, false) => "is already trusted",
        (false, true) => "is no longer trusted",
        (false, false) => "was not trusted",
    };
    Ok(output.report_fields(&report, |_| format!("{} {state}\n", inline_path(&report.project))))
}
