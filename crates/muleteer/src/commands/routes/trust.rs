//! `trust`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use muleteer_app::App;
use muleteer_app::routes::TrustReport;
use muleteer_core::Fault;
use serde_json::json;

use super::report;
use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::inline;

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
    let shown = |path: &Path| inline(&path.to_string_lossy());
    let standing = match command.unwrap_or(Command::Grant { folder: None }) {
        Command::Grant { folder } => app.grant_trust(folder.as_deref())?,
        Command::Revoke { folder } => app.revoke_trust(folder.as_deref())?,
        Command::Show => {
            let (TrustReport { project, trusted, .. }, projects) = app.trust()?;
            let document = json!({ "project": project.to_string_lossy(), "trusted": trusted, "projects": projects });
            return Ok(report(output, &document, |_| {
                let others = projects.iter().filter(|other| **other != project);
                let others: String =
                    others.map(|other| format!("{} is trusted\n", shown(other))).collect();
                format!(
                    "{} (this project) is {}trusted\n{others}",
                    shown(&project),
                    if trusted { "" } else { "not " }
                )
            }));
        }
    };
    let state = match (standing.trusted, standing.changed) {
        (true, true) => "is now trusted: its .muleteer/config.toml applies",
        (true, false) => "is already trusted",
        (false, true) => "is no longer trusted",
        (false, false) => "was not trusted",
    };
    Ok(report(output, &standing, |_| format!("{} {state}\n", shown(&standing.project))))
}
