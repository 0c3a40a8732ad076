//! What each command does. An `Err` means that nothing ran.

pub(crate) mod gate;
mod inspect;
pub(crate) mod routes;
mod run;

use muleteer_app::{App, Job, Launch};
use muleteer_core::Fault;

use crate::cli::{Cli, Command};
use crate::exit::Exit;
use crate::show::{self, Output};

pub(crate) fn dispatch(
    Cli { command, trust, .. }: Cli,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let starter = run::Starter { app, output, trust };
    match command {
        Command::Run { workflow, args, start } => {
            let args = args.into_value(|warning| output.note(warning))?;
            starter.start(Job::Workflow { workflow, args }, start)
        }
        Command::Task { prompt, program, check, start } => {
            starter.start(Job::Task { prompt: run::prompt(prompt)?, program, checks: check }, start)
        }
        Command::Resume { run, pass } => starter.resume(&run, pass),
        Command::Adopt { run } => starter.adopt(&run),
        Command::Plan { workflow, mermaid, full, args, choices } => {
            let job =
                Job::Workflow { workflow, args: args.into_value(|warning| output.note(warning))? };
            let launch = Launch {
                job,
                cwd: app.place().cwd.clone(),
                choices: choices.into_choices(false),
                simulate: false,
            };
            let plan = app.plan(&launch)?;
            output.report(&plan.document(), |paint| {
                if mermaid {
                    show::plan::mermaid(&plan)
                } else {
                    show::plan::text(&plan, full, paint)
                }
            });
            Ok(Exit::Ok)
        }
        Command::Routes(command) => routes::dispatch(command, app, output),
        Command::Gate(command) => gate::dispatch(command, app, output),
        Command::Stop { run } => inspect::stop(app, &run, output),
        Command::Status { run: None } => inspect::list(app, output),
        Command::Status { run: Some(run) } => inspect::status(app, &run, output),
        Command::Logs { run, step, follow } => {
            inspect::logs(app, &run, step.as_deref(), follow, output)
        }
    }
}
