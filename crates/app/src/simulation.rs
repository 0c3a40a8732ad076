//! `--simulate`: the real engine, a simulated model, and a scratch copy of the project.

use muleteer_core::{Fault, FaultKind};
use muleteer_sim::Gateway;
use muleteer_workspace::Scratch;

use crate::App;

pub(crate) fn gateway(app: &App) -> Result<Gateway, Fault> {
    let started = match &app.rig {
        Some(rig) => Gateway::start_unrecorded(rig.model()),
        None => Gateway::start_unrecorded(muleteer_sim::demo()),
    };
    started.map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot start the simulator on loopback: {error}"))
    })
}

pub(crate) async fn scratch(app: &App) -> Result<Scratch, Fault> {
    Scratch::copy(&app.git(), &app.place, &app.folders.temp).await
}
