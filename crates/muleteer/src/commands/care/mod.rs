//! `backup`, `prune` and `doctor`.

mod backup;
mod doctor;
mod prune;

use std::io::{self, IsTerminal as _};

use clap::Subcommand;
use muleteer_app::App;
use muleteer_core::{Fault, FaultKind};

use crate::exit::Exit;
use crate::show::Output;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Check the settings, keys, runners, sandbox, trust and journal
    ///
    /// It calls no model, and exits 1 if it finds a problem. What it prints is safe to paste into a bug report.
    Doctor,
    /// Back up and restore the settings, the journal and routing memory
    #[command(subcommand)]
    Backup(backup::Command),
    /// Remove every project's old runs, except those with work that is not merged
    Prune(prune::Flags),
}

pub(crate) fn dispatch(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    match command {
        Command::Doctor => Ok(doctor::run(app, output)),
        Command::Backup(command) => backup::run(command, app, output),
        Command::Prune(flags) => prune::run(flags, app, output),
    }
}

/// Shows what is at stake, and fails unless the user then agrees to `deed`.
fn confirm(stakes: &str, deed: &str, output: Output) -> Result<(), Fault> {
    output.tell(stakes);
    let unconfirmed =
        Fault::new(FaultKind::Usage, "nothing was changed, since it was not confirmed");
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(unconfirmed.hint(format!("pass --yes to {deed}")));
    }
    output.tell(&format!("Go on and {deed}? [y/N] "));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        Ok(())
    } else {
        Err(unconfirmed)
    }
}
