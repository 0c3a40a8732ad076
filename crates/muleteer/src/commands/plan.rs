//! `plan`, and `run --dry-run`.

use clap::Args;
use muleteer_app::pi_runner::RunRequest;
use muleteer_app::run::plan::IoMap;
use muleteer_app::run::{Launch, RunNaming, plan};
use muleteer_app::{App, pi_runner};
use muleteer_core::Fault;
use serde::Serialize;

use crate::cli::{ChoiceFlags, ScriptArgs};
use crate::exit::Exit;
use crate::show::{self, Output};

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// A script's path, or its name in .claude/workflows [default: the one in pi-runner/.env]
    workflow: Option<String>,
    /// Print a Mermaid flowchart
    #[arg(long)]
    mermaid: bool,
    /// Print which step produces each file, and which read it
    #[arg(long, conflicts_with_all = ["mermaid", "full"])]
    io_map: bool,
    /// Print every step, and each prompt in full
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    args: ScriptArgs,
    #[command(flatten)]
    choices: ChoiceFlags,
}

#[derive(Serialize)]
struct Document<'a, P> {
    #[serde(flatten)]
    plan: P,
    #[serde(skip_serializing_if = "Option::is_none")]
    io_map: Option<&'a IoMap>,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { workflow, mermaid, io_map, full, args, choices } = flags;
    output.exclude_json("--mermaid", mermaid)?;
    let args = args.into_value(|warning| output.note(warning))?;
    let request =
        RunRequest { workflow, args, choices: choices.into_choices(false), simulate: false };
    let plan = plan::plan(app, &pi_runner::launch(app, request, &mut RunNaming::default())?)?;
    let io_map = io_map.then(|| plan.io_map());
    let document = Document { plan: plan.document(), io_map: io_map.as_ref() };
    Ok(output.report(&document, |paint| match &io_map {
        Some(map) => show::io_map::text(map, paint) + &show::plan::remarks(&plan, paint),
        None if mermaid => show::mermaid::flowchart(&plan),
        None => show::plan::text(&plan, full, paint),
    }))
}

pub(super) fn dry_run(
    app: &App,
    launch: &Launch,
    naming: &RunNaming,
    output: Output,
) -> Result<Exit, Fault> {
    let dry = pi_runner::dry_run(app, launch, naming)?;
    let printed =
        output.report(&dry.plan.document(), |paint| show::plan::text(&dry.plan, false, paint));
    let (prompts, status) = (dry.prompts.display(), dry.status.display());
    output.note(&format!(
        "no model was called; the prompts are in {prompts}, and the status is in {status}"
    ));
    Ok(printed)
}
