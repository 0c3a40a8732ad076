//! What each command does. An `Err` means that nothing ran.

mod auto;
pub(crate) mod backup;
pub(crate) mod changes;
mod doctor;
pub(crate) mod drill;
pub(crate) mod gate;
pub(crate) mod groups;
pub(crate) mod health;
mod inspect;
pub(crate) mod install;
pub(crate) mod manual;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod mission;
pub(crate) mod models;
pub(crate) mod parity;
pub(crate) mod plan;
pub(crate) mod prune;
pub(crate) mod recommend;
pub(crate) mod report;
pub(crate) mod route;
mod run;
pub(crate) mod stats;
pub(crate) mod trust;
pub(crate) mod ui;
pub(crate) mod watch;
pub(crate) mod worker;

use muleteer_app::run::Job;
use muleteer_app::{App, view};
use muleteer_core::Fault;

use crate::cli::{Cli, Command};
use crate::exit::Exit;
use crate::input;
use crate::show::Output;

pub(crate) fn dispatch(
    Cli { command, trust, .. }: Cli,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let starter = run::Starter { app, output, trust };
    match command {
        Command::Run { workflow, dry_run, args, start } => {
            let args = args.into_value(|warning| output.note(warning))?;
            starter.run(workflow, args, dry_run, start)
        }
        Command::Plan(flags) => plan::run(flags, app, output),
        Command::Task { prompt, program, check, role, sequence, start } => {
            let prompt = input::prompt(prompt.unwrap_or_default(), output)?;
            starter.task(Job::Task { prompt, program, checks: check, role }, sequence, start)
        }
        Command::Mission(command) => mission::run(*command, &starter),
        Command::Resume { run, pass } => starter.resume(&view::runs::resolve_name(app, run)?, pass),
        Command::Stop { run } => inspect::stop(app, &view::runs::resolve_name(app, run)?, output),
        Command::Diff(flags) => changes::diff(&flags, app, output),
        Command::Undo { target, redo } => changes::undo(&target, redo, app, output),
        Command::Apply(target) => changes::apply(&target, app, output),
        Command::Status { run: None } => inspect::list(app, output),
        Command::Status { run: Some(run) } => inspect::status(app, &run, output),
        Command::Watch(flags) => watch::run(flags, app, output),
        Command::Logs { run, step, follow } => inspect::logs(
            app,
            &view::runs::resolve_name(app, run)?,
            step.as_deref(),
            follow,
            output,
        ),
        Command::Ui(flags) => ui::run(flags, app, output, trust),
        Command::Report(flags) => report::run(flags, app, output),
        Command::Stats(flags) => stats::run(&flags, app, output),
        Command::Recommend { command } => recommend::run(command, app, output),
        Command::Route(command) => route::run(command, app, output),
        Command::Groups(flags) => groups::run(flags, app, output),
        Command::Models { command } => models::run(command, app, output),
        Command::Health { command } => health::run(command, app, output),
        Command::Memory { command } => memory::run(command, app, output),
        Command::Gate(command) => gate::run(command, app, output),
        Command::Parity(flags) => parity::run(flags, app, output),
        Command::Drill(flags) => drill::run(flags, app, output),
        Command::Doctor => Ok(doctor::run(app, output)),
        Command::Trust { command } => trust::run(command, app, output),
        Command::Backup(command) => backup::run(command, app, output),
        Command::Prune(flags) => prune::run(flags, app, output),
        Command::Install(flags) => install::run(flags, app, output),
        Command::Mcp(command) => mcp::dispatch(command, app, trust),
        Command::Worker(flags) => worker::run(flags, app, output),
        Command::Completions { shell } => Ok(manual::completions(shell, output)),
        Command::ManPages { folder } => manual::man_pages(&folder),
        Command::Adopt { run, project } => starter.adopt(&run, &project),
        Command::Obey => Ok(drill::obey(app, output)),
    }
}
