//! `--simulate`: the real engine, a simulated model, and a scratch copy of the project.

use muleteer_core::{Fault, FaultKind};
use muleteer_sim::Gateway;
use muleteer_workspace::{Git, Scratch};

use crate::App;

pub(crate) fn gateway() -> Result<Gateway, Fault> {
    Gateway::start_unrecorded(muleteer_sim::demo()).map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot start the simulator on loopback: {error}"))
    })
}

pub(crate) async fn scratch(app: &App) -> Result<Scratch, Fault> {
    let needed = app
        .environment
        .iter()
        .filter(|(name, _)| ["PATH", "HOME"].iter().any(|needed| *name == needed));
    let git = Git::new(needed.map(|(name, value)| (name.clone(), value.clone())).collect());
    Scratch::copy(&git, &app.place, &app.folders.temp).await
}
