//! What each command does. An `Err` means that nothing ran.

mod auto;
pub(crate) mod care;
pub(crate) mod drill;
pub(crate) mod fleet;
pub(crate) mod gate;
mod inspect;
pub(crate) mod install;
pub(crate) mod manual;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod mission;
pub(crate) mod parity;
mod plan;
pub(crate) mod report;
pub(crate) mod routes;
mod run;
pub(crate) mod stats;
pub(crate) mod ui;
mod watch;

use muleteer_app::{App, Job, Naming, Wish};
use muleteer_core::Fault;

use self::plan::Form;
use crate::cli::{Cli, Command};
use crate::exit::Exit;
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
        Command::Task { prompt, program, check, role, sequence, start } => {
            let job = Job::Task { prompt: run::prompt(prompt)?, program, checks: check, role };
            starter.task(job, sequence, start)
        }
        Command::Resume { run, pass } => starter.resume(&run, pass),
        Command::Adopt { run, project } => starter.adopt(&run, &project),
        Command::Plan { workflow, mermaid, io_map, full, args, choices } => {
            let args = args.into_value(|warning| output.note(warning))?;
            let wish =
                Wish { workflow, args, choices: choices.into_choices(false), simulate: false };
            let form = match (mermaid, io_map) {
                (true, _) => Form::Mermaid,
                (_, true) => Form::IoMap,
                _ => Form::Steps { full },
            };
            plan::plan(app, &app.launch(wish, &mut Naming::default())?, form, output)
        }
        Command::Watch(flags) => watch::watch(app, flags, output),
        Command::Routes(command) => routes::dispatch(command, app, output),
        Command::Parity(flags) => parity::dispatch(flags, app, output),
        Command::Gate(command) => gate::dispatch(command, app, output),
        Command::Mission(command) => mission::dispatch(command, &starter),
        Command::Memory(command) => memory::dispatch(command, app, output),
        Command::Ui(command) => ui::dispatch(command, app, output, trust),
        Command::Report(command) => report::dispatch(command, app, output),
        Command::Stats(command) => stats::dispatch(command, app, output),
        Command::Care(command) => care::dispatch(command, app, output),
        Command::Mcp(command) => mcp::dispatch(command, app, trust),
        Command::Install(command) => install::dispatch(command, app, output),
        Command::Fleet(command) => fleet::dispatch(command, app, output),
        Command::Drill(command) => drill::dispatch(command, app, output),
        Command::Manual(command) => manual::dispatch(command, output),
        Command::Stop { run } => inspect::stop(app, &run, output),
        Command::Status { run: None } => inspect::list(app, output),
        Command::Status { run: Some(run) } => inspect::status(app, &run, output),
        Command::Logs { run, step, follow } => {
            inspect::logs(app, &run, step.as_deref(), follow, output)
        }
    }
}
