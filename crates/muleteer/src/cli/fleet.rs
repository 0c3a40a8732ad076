//! The flags that send a run's steps to workers.

use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use muleteer_app::run::fleet;

#[derive(Debug, Args)]
pub(super) struct FleetFlags {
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

impl From<FleetFlags> for fleet::FleetFlags {
    fn from(FleetFlags { fleet, fleet_remote, queue, fleet_wait }: FleetFlags) -> Self {
        Self { address: fleet, remote: fleet_remote, queue, wait: fleet_wait }
    }
}
