//! `diff`, `undo` and `apply`.

use clap::Args;
use muleteer_app::changes::Restoration;
use muleteer_app::{App, changes};
use muleteer_core::Fault;

use crate::exit::Exit;
use crate::process;
use crate::show::{self, Output};

#[derive(Debug, Args)]
pub(crate) struct DiffFlags {
    /// The run's name [default: this project's latest]
    run: Option<String>,
    /// A step's id, as `status RUN` shows it
    step: Option<String>,
    /// List the files with their counts of lines, instead of the patch
    #[arg(long)]
    stat: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Target {
    /// The run's name, or `last`
    run: String,
    /// A step's id, as `status RUN` shows it
    step: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct UndoFlags {
    #[command(flatten)]
    target: Target,
    /// Make the changes again
    #[arg(long)]
    redo: bool,
}

pub(super) fn diff(flags: &DiffFlags, app: &App, output: Output) -> Result<Exit, Fault> {
    let runtime = process::runtime()?;
    let diff = runtime.block_on(changes::diff(app, flags.run.as_deref(), flags.step.as_deref()))?;
    output.notes(&diff.notices);
    if output.json {
        return Ok(output.report(&runtime.block_on(diff.document())?, |_| String::new()));
    }
    if diff.files.is_empty() {
        output.note(&format!("no file changed in run {}", diff.run));
        return Ok(Exit::Ok);
    }
    if flags.stat {
        return Ok(output.print(&show::changes::stat(&diff.files, output.stdout)));
    }
    output.notes(show::changes::approximate(&diff.files).as_slice());
    Ok(if output.stdout.terminal {
        show::pager::page(
            &show::changes::patch(&diff.patch, output.stdout),
            app.environment(),
            output,
        )
    } else {
        output.print(&diff.patch)
    })
}

pub(super) fn undo(
    UndoFlags { target, redo }: UndoFlags,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let undone = process::runtime()?.block_on(changes::undo(
        app,
        &target.run,
        target.step.as_deref(),
        redo,
    ))?;
    let reverse = if redo { "" } else { " --redo" };
    Ok(report(&undone, &target, reverse, output))
}

pub(super) fn apply(target: &Target, app: &App, output: Output) -> Result<Exit, Fault> {
    let applied =
        process::runtime()?.block_on(changes::apply(app, &target.run, target.step.as_deref()))?;
    Ok(report(&applied, target, "", output))
}

/// `reverse` is the flag with which `undo` reverses what was done.
fn report(restoration: &Restoration, target: &Target, reverse: &str, output: Output) -> Exit {
    let printed =
        output.report(&restoration.document(), |paint| show::changes::written(restoration, paint));
    output.notes(&restoration.notices);
    let step = target.step.as_ref().map(|step| format!(" {step}")).unwrap_or_default();
    let reversal = format!("muleteer undo {}{step}{reverse}", restoration.run);
    output.eprint(&show::changes::follow_up(restoration, &reversal, output.stderr));
    printed.and(Exit::ok_if(restoration.error.is_none()))
}
