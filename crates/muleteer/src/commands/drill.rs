//! `drill`.

use std::io;

use clap::Args;
use muleteer_app::pi_runner::RunRequest;
use muleteer_app::run::RunNaming;
use muleteer_app::{App, pi_runner};
use muleteer_core::text::counted;
use muleteer_core::{Fault, FaultKind, StepId};
use muleteer_lab::drill;
use muleteer_lab::drill::{Drill, DrillFault, Trial};

use crate::cli::values::one_of;
use crate::cli::{ChoiceFlags, ScriptArgs};
use crate::exit::Exit;
use crate::process;
use crate::show::Output;
use crate::show::paint::{Paint, inline};
use crate::show::table::tabulate;

/// How many lost or repeated steps the text names. The JSON has them all.
const STEPS_NAMED: usize = 8;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// A script's path, or its name in .claude/workflows [default: the one in pi-runner/.env]
    workflow: Option<String>,
    /// Try only this fault. May be repeated
    #[arg(long = "fault", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = one_of(DrillFault::ALL, Into::into))]
    faults: Vec<DrillFault>,
    /// Drill a run that has --wait, and so waits for spent quota to return
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    args: ScriptArgs,
    #[command(flatten)]
    choices: ChoiceFlags,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { workflow, faults, wait, args, choices } = flags;
    let args = args.into_value(|warning| output.note(warning))?;
    let request =
        RunRequest { workflow, args, choices: choices.into_choices(wait), simulate: true };
    let launch = pi_runner::launch(app, request, &mut RunNaming::default())?;
    let faults = if faults.is_empty() { &DrillFault::ALL } else { faults.as_slice() };

    let runtime = process::runtime()?;
    let interrupt = process::interrupt_on_signal(&runtime)?;
    let progress = |trial: &Trial| output.eprint(&format!("drilled {}\n", title(trial)));
    let drill = match runtime.block_on(drill::run(app, launch, faults, &interrupt, &progress)) {
        Err(fault) if interrupt.is_cancelled() => {
            output.refuse(&fault);
            return Ok(Exit::Interrupted);
        }
        drilled => drilled?,
    };
    output.notes(&drill.notices);
    Ok(output.report(&drill, |paint| text(&drill, paint)).and(Exit::ok_if(drill.survived)))
}

/// One run of a drill. The drill that started this process reads the fault.
pub(super) fn run_as_child(app: &App, output: Output) -> Exit {
    run_child_request(app).unwrap_or_else(|fault| {
        output.eprint(&serde_json::json!(fault).to_string());
        Exit::Refused
    })
}

fn run_child_request(app: &App) -> Result<Exit, Fault> {
    let runtime = process::runtime()?;
    let interrupt = process::interrupt_on_signal(&runtime)?;
    let order = serde_json::from_reader(io::stdin().lock())
        .map_err(|error| Fault::new(FaultKind::Usage, format!("this is no order: {error}")))?;
    runtime.block_on(drill::run_child(app, order, &interrupt))?;
    runtime.shutdown_background();
    Ok(Exit::Ok)
}

fn title(Trial { fault, provider, .. }: &Trial) -> String {
    provider.as_ref().map_or(fault.to_string(), |name| format!("{fault} at {}", inline(name)))
}

fn text(Drill { workflow, steps, trials, .. }: &Drill, paint: Paint) -> String {
    let row = |trial: &Trial| {
        [
            trial.fault.to_string(),
            inline(trial.provider.as_deref().unwrap_or_default()),
            match trial {
                Trial { tried: false, .. } => paint.yellow("not tried"),
                Trial { survived: true, .. } => paint.green("survived"),
                Trial { survived: false, .. } => paint.red("lost"),
            },
            format!("{}/{steps}", trial.finished),
            inline(&trial.summary),
        ]
    };
    let headings = ["FAULT", "PROVIDER", "RESULT", "STEPS", "WHAT HAPPENED"];
    let mut text = tabulate(headings, trials.iter().map(row), paint);
    let losses: Vec<_> = trials.iter().filter(|trial| !trial.survived).collect();
    for trial in &losses {
        text += &format!("\n{}\n", paint.bold(&title(trial)));
        text += &(named("lost", &trial.lost) + &named("repeated", &trial.repeated));
        text += &format!(
            "  {} {}\n",
            paint.cyan("mend:"),
            inline(trial.mend.as_deref().unwrap_or_default())
        );
    }
    let tried = trials.iter().filter(|trial| trial.tried).count();
    if tried == 0 {
        return text + "\nno fault was tried\n";
    }
    let (survived, all) = (tried - losses.len(), counted(tried, "trial"));
    text + &format!("\n{} survived {survived} of {all}\n", inline(workflow))
}

fn named(heading: &str, steps: &[StepId]) -> String {
    let mut names: Vec<_> = steps.iter().take(STEPS_NAMED).map(StepId::to_string).collect();
    if steps.len() > STEPS_NAMED {
        names.push(format!("and {} more", steps.len() - STEPS_NAMED));
    }
    if names.is_empty() { String::new() } else { format!("  {heading}: {}\n", names.join(", ")) }
}
