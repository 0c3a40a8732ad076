//! `worker`, and the flags that send a run's steps to workers.

use std::num::NonZeroUsize;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::{Args, Subcommand};
use muleteer_app::App;
use muleteer_app::fleet::{FleetFlags, QUEUE, Shift};
use muleteer_core::Fault;

use crate::cli::PolicyFlags;
use crate::exit::Exit;
use crate::process;
use crate::show::Output;
use crate::show::paint::escape;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Serve the steps of runs on other machines
    ///
    /// It uses this machine's settings, keys and sandbox. --policy and --allow are the most that a
    /// step may do here. SIGTERM or Ctrl-C lets the steps in hand finish.
    Worker {
        /// The Temporal server, as HOST:PORT
        #[arg(long, value_name = "ADDRESS", value_parser = NonEmpty::new())]
        fleet: String,
        /// The git remote, if this machine knows it by another URL than the coordinator does
        #[arg(long, value_name = "URL", value_parser = NonEmpty::new())]
        fleet_remote: Option<String>,
        /// The task queue to serve
        #[arg(long, value_name = "NAME", default_value = QUEUE, value_parser = NonEmpty::new())]
        queue: String,
        /// Steps at once
        #[arg(long, value_name = "N", default_value = "4")]
        slots: NonZeroUsize,
        #[command(flatten)]
        ceiling: PolicyFlags,
    },
}

/// Those of every command that starts steps.
#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// Send steps to the workers of this Temporal server, as HOST:PORT. `off` takes a resumed run off it
    #[arg(long, value_name = "ADDRESS", value_parser = NonEmpty::new(), help_heading = "Fleet")]
    fleet: Option<String>,
    /// A git remote that this machine and the workers can push to. Files travel through it
    #[arg(long, value_name = "URL", value_parser = NonEmpty::new(), help_heading = "Fleet")]
    fleet_remote: Option<String>,
    /// The task queue that the workers serve [default: muleteer]
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new(), help_heading = "Fleet")]
    queue: Option<String>,
    /// Pause the run after this long with no server, remote or worker [default: 30]
    #[arg(long, value_name = "SECONDS", help_heading = "Fleet")]
    fleet_wait: Option<u64>,
}

impl From<Flags> for FleetFlags {
    fn from(Flags { fleet, fleet_remote, queue, fleet_wait }: Flags) -> Self {
        Self { address: fleet, remote: fleet_remote, queue, wait: fleet_wait }
    }
}

pub(crate) fn dispatch(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    let Command::Worker { fleet, fleet_remote, queue, slots, ceiling } = command;
    let shift = Shift {
        address: fleet,
        remote: fleet_remote,
        queue,
        slots: slots.get(),
        policy: ceiling.policy,
        grants: ceiling.allow,
    };
    let runtime = process::runtime()?;
    let drain = process::interrupt_on_signal(&runtime)?;
    let log = move |line: &str| output.tell(&format!("{}\n", escape(line)));
    let served = runtime.block_on(app.work(shift, &drain, log));
    runtime.shutdown_background();
    served.map(|()| Exit::Ok)
}
