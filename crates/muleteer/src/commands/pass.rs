//! Driving one pass of a run, here or in the background. Every command that starts steps ends here.

use std::path::Path;

use muleteer_app::App;
use muleteer_app::run::{self, Launch, Pass, RunNaming};
use muleteer_app::view::runs::RunReport;
use muleteer_core::{Fault, StepStatus};

use crate::cli::PassFlags;
use crate::exit::Exit;
use crate::process;
use crate::show::{self, Output, Progress};

pub(super) fn start(
    launch: Launch,
    naming: &RunNaming,
    in_background: bool,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    drive(in_background, app, output, || {
        let pass = run::start(app, launch, naming)?;
        let view = pass.report().view;
        if let Some(why) = view.started_afresh.filter(|_| view.steps.is_empty()) {
            output.note(&why);
        }
        Ok(pass)
    })
}

pub(super) fn resume(
    name: &str,
    flags: PassFlags,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    drive(flags.detach, app, output, || run::resume(app, name, flags.into_choices(output)))
}

/// Takes over the run that the parent process has detached. Nobody reads its progress or its result.
pub(super) fn adopt(name: &str, project: &Path, app: &App) -> Result<Exit, Fault> {
    let claim = || run::adopt(&app.within(project), name, process::inherited_lock()?);
    Ok(run_here(claim, None)?.status.into())
}

/// Drives the pass that `claim` gives, shows its progress, and prints how it ended.
pub(super) fn drive(
    in_background: bool,
    app: &App,
    output: Output,
    claim: impl FnOnce() -> Result<Pass, Fault>,
) -> Result<Exit, Fault> {
    if in_background {
        return detach(&claim()?, app, output);
    }
    let report = run_here(claim, Some(output))?;
    let printed = output.result(&report);
    output.eprint(&show::outcome::text(&report, output.stderr));
    let is_blocked = report.view.steps.iter().any(|step| step.status == StepStatus::Blocked);
    if report.run.simulated && is_blocked {
        output.note(
            "the simulated model writes no files, so a step that must leave one is blocked; \
             `--keep-going` simulates the steps after it too",
        );
    }
    Ok(printed.and(report.status.into()))
}

fn run_here(
    claim: impl FnOnce() -> Result<Pass, Fault>,
    progress_to: Option<Output>,
) -> Result<RunReport, Fault> {
    let runtime = process::runtime()?;
    // Before the claim, so that a run which `stop` can see is a run that can be stopped.
    let interrupt = process::interrupt_on_signal(&runtime)?;
    let pass = claim()?;
    let progress = progress_to.map(|output| Progress::start(pass.report(), output));
    let report = runtime.block_on(pass.drive(&interrupt, |record| {
        if let Some(progress) = &progress {
            progress.show(record);
        }
    }));
    progress.into_iter().for_each(Progress::finish);
    // A tool that was cancelled may still be reading a slow disk, and nothing needs its result.
    runtime.shutdown_background();
    Ok(report)
}

fn detach(pass: &Pass, app: &App, output: Output) -> Result<Exit, Fault> {
    process::detach(pass, app.trust_once())?;
    let (report, name) = (pass.report(), &pass.run().name);
    let printed = output.report(&report.document(), |_| format!("{name}\n"));
    let simulated = if report.run.simulated { "simulated " } else { "" };
    output.eprint(&format!(
        "{simulated}run {name} is in the background: follow it with `muleteer logs -f {name}`, \
         or end it with `muleteer stop {name}`\n"
    ));
    Ok(printed)
}
