//! `gate`.

use clap::Subcommand;
use muleteer_app::App;
use muleteer_core::Fault;

use crate::exit::Exit;
use crate::show::Output;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {}

pub(super) fn dispatch(command: Command, _app: &App, _output: Output) -> Result<Exit, Fault> {
    match command {}
}
