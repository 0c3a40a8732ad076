//! `backup`, `prune` and `doctor`.

use clap::Subcommand;
use muleteer_app::App;
use muleteer_core::Fault;

use crate::exit::Exit;
use crate::show::Output;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {}

pub(crate) fn dispatch(command: Command, _: &App, _: Output) -> Result<Exit, Fault> {
    match command {}
}
