//! `--simulate`: the real engine, a simulated model, and a scratch copy of the project.

use muleteer_contract::DELIVERY_TOOL;
use muleteer_core::{Fault, FaultKind};
use muleteer_sim::{Gateway, Reply, Request};
use muleteer_workspace::Scratch;

use crate::App;

pub(crate) fn gateway(app: &App) -> Result<Gateway, Fault> {
    let started = match &app.rig {
        Some(rig) => Gateway::start_unrecorded(rig.model()),
        None => Gateway::start_unrecorded(model()),
    };
    started.map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot start the simulator on loopback: {error}"))
    })
}

pub(crate) async fn scratch(app: &App) -> Result<Scratch, Fault> {
    Scratch::copy(&app.git(), &app.place, &app.folders.temp).await
}

fn model() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let demo = muleteer_sim::demo();
    move |request| match request.schema().and_then(muleteer_mission::simulated_answer) {
        Some(answer) => Reply::call(DELIVERY_TOOL, answer),
        None => demo(request),
    }
}
