//! What the command line says about itself: completions and man pages.

use std::path::Path;

use clap::CommandFactory as _;
use clap_complete::Shell;
use muleteer_core::{Fault, FaultKind};

use crate::cli::Cli;
use crate::exit::Exit;
use crate::show::Output;

pub(super) fn completions(shell: Shell, output: Output) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "muleteer", &mut script);
    output.print(&script)
}

pub(super) fn man_pages(folder: &Path) -> Result<Exit, Fault> {
    clap_mangen::generate_to(public(), folder).map_err(|error| {
        Fault::new(FaultKind::Usage, format!("cannot write to {}: {error}", folder.display()))
    })?;
    Ok(Exit::Ok)
}

/// The command line without its hidden commands, which completion scripts would otherwise offer.
pub(crate) fn public() -> clap::Command {
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("muleteer")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .args(all.get_arguments().cloned())
        .subcommands(shown)
}
