//! `worker`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use muleteer_app::App;
use muleteer_app::run::fleet;
use muleteer_app::run::fleet::{QUEUE, WorkerConfig};
use muleteer_core::Fault;

use crate::cli::PolicyFlags;
use crate::cli::values::positive;
use crate::exit::Exit;
use crate::process;
use crate::show::Output;
use crate::show::paint::escape;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// The Temporal server, as HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = NonEmpty::new())]
    fleet: String,
    /// The git remote, if this machine knows it by another URL than the coordinator does
    #[arg(long, value_name = "URL", value_parser = NonEmpty::new())]
    fleet_remote: Option<String>,
    /// The task queue to serve
    #[arg(long, value_name = "NAME", default_value = QUEUE, value_parser = NonEmpty::new())]
    queue: String,
    /// How many steps this worker runs at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = positive::<usize>)]
    slots: usize,
    #[command(flatten)]
    ceiling: PolicyFlags,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { fleet, fleet_remote, queue, slots, ceiling } = flags;
    let config = WorkerConfig {
        address: fleet,
        remote: fleet_remote,
        queue,
        slots,
        policy: ceiling.policy,
        grants: ceiling.allow,
    };
    let runtime = process::runtime()?;
    let drain = process::interrupt_on_signal(&runtime)?;
    let log = move |line: &str| output.eprint(&format!("{}\n", escape(line)));
    let served = runtime.block_on(fleet::serve(app, config, &drain, log));
    runtime.shutdown_background();
    served.map(|()| Exit::Ok)
}
