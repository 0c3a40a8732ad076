//! `resume`.

use clap::Args;
use muleteer_app::{App, view};
use muleteer_core::Fault;

use super::pass;
use crate::cli::PassFlags;
use crate::exit::Exit;
use crate::show::Output;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// The run's name, or `last`
    run: String,
    #[command(flatten)]
    pass: PassFlags,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    pass::resume(&view::runs::resolve_name(app, flags.run)?, flags.pass, app, output)
}
