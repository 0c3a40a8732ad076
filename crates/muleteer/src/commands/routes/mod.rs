//! `route`, `groups`, `models`, `health` and `trust`.

mod classify;
mod explain;
mod groups;
mod health;
mod models;
mod trust;

use clap::Subcommand;
use muleteer_app::{App, FORMAT};
use muleteer_core::Fault;
use serde::Serialize;

use crate::exit::Exit;
use crate::show::paint::Paint;
use crate::show::{Output, table};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// See which route a step would take, or whether a prompt deserves a mission
    #[command(subcommand)]
    Route(RouteCommand),
    /// List and edit groups of routes
    Groups(groups::Arguments),
    /// List the models that your providers offer
    #[command(subcommand)]
    Models(models::Command),
    /// Show the routes and providers that runs are avoiding
    Health {
        #[command(subcommand)]
        command: Option<health::Command>,
    },
    /// Let this project's .muleteer/config.toml be read
    ///
    /// A project's settings can send your prompts and keys to any address, so read them first.
    Trust {
        #[command(subcommand)]
        command: Option<trust::Command>,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum RouteCommand {
    /// Show the route that a step would take now, and why each other lost. Changes nothing
    Explain(explain::Flags),
    /// Say whether a prompt deserves a mission. Starts no run, and remembers nothing
    Classify {
        /// The prompt, or `-` to read it from stdin
        prompt: String,
        /// Never ask the triage route
        #[arg(long)]
        local: bool,
    },
}

pub(super) fn dispatch(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    match command {
        Command::Route(RouteCommand::Explain(flags)) => explain::run(flags, app, output),
        Command::Route(RouteCommand::Classify { prompt, local }) => {
            classify::run(prompt, local, app, output)
        }
        Command::Groups(arguments) => groups::run(arguments, app, output),
        Command::Models(command) => models::run(command, app, output),
        Command::Health { command } => health::run(command, app, output),
        Command::Trust { command } => trust::run(command, app, output),
    }
}

/// Prints `fields` as a document under `--json`, and otherwise `text`.
pub(super) fn report(
    output: Output,
    fields: &impl Serialize,
    text: impl FnOnce(Paint) -> String,
) -> Exit {
    #[derive(Serialize)]
    struct Document<F, T> {
        format: F,
        #[serde(flatten)]
        fields: T,
    }
    output.report(&Document { format: FORMAT, fields }, text);
    Exit::Ok
}

/// A table. A column with nothing in it loses its heading too.
pub(super) fn tabulate<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
    paint: Paint,
) -> String {
    let mut rows: Vec<_> = rows.into_iter().collect();
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    let headings = std::array::from_fn(|column| {
        paint.dim(if is_used(column) { headings[column] } else { "" })
    });
    rows.insert(0, headings);
    table::align(&rows).into_iter().map(|line| line + "\n").collect()
}
