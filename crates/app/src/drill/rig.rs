//! One run of a drill, from the inside. It has a process of its own, so that it can really be killed.

use std::path::PathBuf;
use std::time::Duration;

use muleteer_config::{Folders, Limits};
use muleteer_core::{AttemptEvent, Event, Fault, Message, Place, Record, Source};
use muleteer_routing::Router;
use rustix::process::{Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Mishap;
use super::cue::Cued;
use crate::run::assembly::Assembly;
use crate::{App, Launch, LimitFlags, Naming};

pub(super) const RUN: &str = "drill";

/// What a drill tells the process of one run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub(super) launch: Launch,
    pub(super) rig: Rig,
    pub(super) copy: Place,
    /// Takes the data folder's place, so that the user's journal and health are never opened.
    pub(super) data: PathBuf,
    pub(super) trust_once: bool,
    /// The process dies in the middle of the step that follows this many answers.
    pub(super) dies_after: Option<usize>,
}

/// How a run differs from a simulated one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rig {
    /// Absent for the clean run, which the others are compared with.
    pub(super) mishap: Option<Mishap>,
    /// The provider that it strikes.
    pub(super) provider: Option<String>,
    /// The run waits for quota, so quota returns.
    pub(super) waits: bool,
    /// How long a stall goes unnoticed.
    pub(super) patience: Duration,
}

impl App {
    /// Carries out one run of a drill. Its journal tells how it went.
    pub async fn obey(&self, order: Order, interrupt: &CancellationToken) -> Result<(), Fault> {
        let Order { launch, rig, copy, data, trust_once, mut dies_after } = order;
        let app = Self {
            folders: Folders { data, ..self.folders.clone() },
            trust_once,
            copy: Some(copy),
            rig: Some(rig),
            ..self.clone()
        };
        let watch = |Record { event, .. }| match (&mut dies_after, &event) {
            (Some(left @ 1..), Event::StepAnswered { .. }) => *left -= 1,
            (Some(0), event) if is_mid_step(event) => die(),
            (Some(_), Event::PassEnded { .. }) => die(),
            _ => {}
        };
        let naming = Naming { name: Some(RUN.to_owned()), fresh: false };
        app.start(launch, &naming)?.drive(interrupt, watch).await;
        Ok(())
    }
}

fn is_mid_step(event: &Event) -> bool {
    let Event::Progress { event, .. } = event else { return false };
    matches!(event, AttemptEvent::Said { message: Message::Assistant(_) | Message::Tool(_), .. })
}

fn die() {
    let _ = kill_process(getpid(), Signal::KILL);
}

impl Rig {
    /// Brings forward whichever limit would notice a stall first, since that decides what follows.
    pub(crate) fn hasten(&self, limits: &mut Limits, flags: &mut LimitFlags) {
        if self.mishap != Some(Mishap::Stall) {
            return;
        }
        let watchdogs = [
            flags.stall_timeout.unwrap_or(limits.stall_timeout),
            flags.step_timeout.unwrap_or(limits.step_timeout),
        ];
        match watchdogs.into_iter().filter(|&seconds| seconds > 0).min() {
            Some(seconds) if Duration::from_secs(seconds) <= limits.idle_timeout => {
                flags.stall_timeout = Some(seconds.min(self.patience.as_secs()));
            }
            _ => limits.idle_timeout = limits.idle_timeout.min(self.patience),
        }
    }
}

impl Assembly {
    /// In a drill, fits the steps of `source` to a simulated agent.
    pub(crate) fn rigged<'a>(
        &'a self,
        source: Box<dyn Source + 'a>,
        router: &'a Router,
    ) -> Box<dyn Source + 'a> {
        let App { rig: Some(rig), copy: Some(copy), place, .. } = &self.app else { return source };
        let agents_lie = rig.mishap == Some(Mishap::Lie);
        Box::new(Cued { source, router, policy: &self.policy, project: place, copy, agents_lie })
    }
}
