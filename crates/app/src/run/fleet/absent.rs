//! What stands in for the fleet in a build without it.

use std::sync::Arc;

use muleteer_contract::Executor;
use muleteer_core::{Fault, FaultKind, Place};
use muleteer_journal::Writer;
use muleteer_workspace::SecretFilter;
use muleteer_workspace::snapshots::Trees;
use tokio_util::sync::CancellationToken;

use super::{FleetFlags, WorkerConfig};
use crate::App;
use crate::run::Assembly;

pub(in crate::run) enum FleetLink {}

impl FleetLink {
    pub(super) fn check(_: &App, _: &mut FleetFlags) -> Result<(), Fault> {
        Err(not_built())
    }

    pub(in crate::run) async fn open(
        _: &Assembly,
        _: &Writer,
        _: &Place,
        _: &[String],
        _: &Arc<Trees>,
        _: SecretFilter,
    ) -> Result<Option<Self>, Fault> {
        Ok(None)
    }

    pub(in crate::run) fn executor(&self) -> Arc<dyn Executor> {
        match *self {}
    }

    pub(in crate::run) async fn close(self, _is_over: bool) -> Result<(), Fault> {
        match self {}
    }
}

/// Fails, since this build has no fleet.
pub async fn serve(
    _: &App,
    _: WorkerConfig,
    _: &CancellationToken,
    _: impl Fn(&str) + Send + Sync + 'static,
) -> Result<(), Fault> {
    Err(not_built())
}

fn not_built() -> Fault {
    Fault::new(FaultKind::Usage, "this Muleteer was built without the fleet")
        .hint("install a release package, or build it with `--features fleet`")
}
