//! `run`.

use clap::Args;
use muleteer_app::App;
use muleteer_app::pi_runner::{self, RunRequest};
use muleteer_core::Fault;

use super::{pass, plan};
use crate::cli::{ScriptArgs, StartFlags};
use crate::exit::Exit;
use crate::show::Output;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// A script's path, or its name in .claude/workflows [default: the one in pi-runner/.env]
    workflow: Option<String>,
    /// Write the prompts and a status to out/ID, and call no model
    #[arg(long, conflicts_with_all = ["detach", "simulate"])]
    dry_run: bool,
    #[command(flatten)]
    args: ScriptArgs,
    #[command(flatten)]
    start: StartFlags,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { workflow, dry_run, args, start } = flags;
    let args = args.into_value(|warning| output.note(warning))?;
    let (simulate, detach) = (start.simulate, start.pass.detach);
    let (choices, mut naming) = start.into_choices(output);
    let request = RunRequest { workflow, args, choices, simulate };
    let launch = pi_runner::launch(app, request, &mut naming)?;
    if dry_run {
        return plan::dry_run(app, &launch, &naming, output);
    }
    pass::start(launch, &naming, detach, app, output)
}
