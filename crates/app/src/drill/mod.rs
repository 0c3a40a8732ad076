//! Drills: the user's own workflow and routes, once for each fault, with every provider simulated.

mod advice;
mod asking;
mod cue;
mod mishap;
mod model;
mod rig;
mod site;
mod trace;
mod verdict;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt as _, stream};
use muleteer_config::Catalog;
use muleteer_core::{Fault, FaultKind, RunStatus};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::advice::Adviser;
pub use self::mishap::Mishap;
pub use self::rig::Order;
pub(crate) use self::rig::Rig;
use self::site::Site;
use self::trace::Trace;
pub use self::verdict::Trial;
use crate::run::assembly::{Assembly, LoadedJob};
use crate::view::document::FORMAT;
use crate::{App, Launch, Range};

/// A trial mostly waits to retry, but each may hold a program for every step that is running.
const TRIALS_AT_ONCE: usize = 4;
/// A stall is noticed after this long, and then some for a slow machine or runner.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

/// What a drill found.
#[derive(Clone, Debug, Serialize)]
pub struct Drill {
    /// See [`FORMAT`].
    pub format: u32,
    /// The workflow's name.
    pub workflow: String,
    /// Every trial did.
    pub survived: bool,
    /// How the run ends when nothing fails.
    pub status: RunStatus,
    /// How many steps it then finishes.
    pub steps: usize,
    /// One for each fault, and for each provider that the fault can strike.
    pub trials: Vec<Trial>,
    /// What the user should know besides.
    pub notices: Vec<String>,
}

struct Exercise<'a> {
    assembly: Assembly,
    launch: Launch,
    interrupt: &'a CancellationToken,
}

impl App {
    /// Runs `launch` cleanly, and then under each of `faults`. `observe` hears of each trial as it ends.
    ///
    /// # Errors
    /// The workflow cannot run, or the drill was stopped.
    pub async fn drill(
        &self,
        mut launch: Launch,
        faults: &[Mishap],
        interrupt: &CancellationToken,
        observe: &dyn Fn(&Trial),
    ) -> Result<Drill, Fault> {
        crate::run::open_files::check()?;
        (launch.simulate, launch.choices.range) = (true, Range::default());
        let assembly = Assembly::load(self, &launch, None)?;
        // The simulator would serve even a misspelt provider.
        assembly.router("")?;
        let exercise = Exercise { assembly, launch, interrupt };
        let clean = exercise.run(&Rig::default(), None).await?;
        let steps = clean.finished().count();
        if steps == 0 {
            return Err(nothing_to_drill(&clean));
        }

        let trials = stream::iter(exercise.rigs(faults, &clean))
            .map(|(fault, rig)| exercise.trial(fault, rig, &clean, observe));
        // Every trial is seen to its end, so that none leaves a process or a folder.
        let trials: Vec<Result<_, Fault>> = trials.buffered(TRIALS_AT_ONCE).collect().await;
        let (trials, runs): (Vec<Trial>, Vec<Trace>) =
            trials.into_iter().collect::<Result<_, _>>()?;

        let mut notices = clean.notices.clone();
        notices.extend(shortfall(&clean).or_else(|| exercise.unreached(&clean)));
        let models: BTreeSet<_> = runs.iter().chain([&clean]).flat_map(Trace::models).collect();
        notices.extend(exercise.unready(&models));
        Ok(Drill {
            format: FORMAT,
            workflow: exercise.assembly.program().to_owned(),
            survived: trials.iter().all(|trial| trial.survived),
            status: clean.status(),
            steps,
            trials,
            notices,
        })
    }
}

impl Exercise<'_> {
    /// Providers fail one at a time, since a fallback is no use if it fails too.
    fn rigs(&self, faults: &[Mishap], clean: &Trace) -> Vec<(Mishap, Rig)> {
        let models = clean.models().into_iter();
        let providers: BTreeSet<_> = models.filter_map(|model| model.split('/').next()).collect();
        let mut rigs = Vec::new();
        for fault in Mishap::ALL.into_iter().filter(|fault| faults.contains(fault)) {
            let rig = |provider: Option<&str>| Rig {
                mishap: Some(fault),
                provider: provider.map(str::to_owned),
                waits: self.launch.choices.wait,
                patience: LEAST_PATIENCE + 3 * clean.slowest,
            };
            if fault.strikes_a_provider() {
                rigs.extend(providers.iter().map(|provider| (fault, rig(Some(provider)))));
            } else {
                rigs.push((fault, rig(None)));
            }
        }
        rigs
    }

    async fn trial(
        &self,
        fault: Mishap,
        rig: Rig,
        clean: &Trace,
        observe: &dyn Fn(&Trial),
    ) -> Result<(Trial, Trace), Fault> {
        let dies_after = (fault == Mishap::Kill).then(|| clean.finished().count() / 2);
        let run = self.run(&rig, dies_after).await?;
        let groups = self.assembly.settings.groups.keys().map(String::as_str).collect();
        let adviser = Adviser { clean, program: self.assembly.program(), groups };
        let trial = Trial::judge(fault, rig.provider, &run, &adviser);
        observe(&trial);
        Ok((trial, run))
    }

    async fn run(&self, rig: &Rig, dies_after: Option<usize>) -> Result<Trace, Fault> {
        if self.interrupt.is_cancelled() {
            return Err(site::stopped());
        }
        let site = Site::prepare(&self.assembly.app).await?;
        if dies_after.is_some() {
            site.pass(&self.launch, rig, dies_after, self.interrupt).await?;
        }
        site.pass(&self.launch, rig, None, self.interrupt).await?;
        let mut trace = site.trace()?;
        trace.notices.extend(site.scratch.notice());
        Ok(trace)
    }

    /// Simulated answers may send a script down a short branch.
    fn unreached(&self, clean: &Trace) -> Option<String> {
        let LoadedJob::Workflow { workflow, .. } = &self.assembly.job else { return None };
        let has_no_step = |title: &&String| {
            clean.view.steps.iter().all(|step| step.phase.as_ref() != Some(title))
        };
        let phases = Vec::from_iter(workflow.meta.phases.iter().filter(has_no_step).cloned());
        (!phases.is_empty()).then(|| {
            format!(
                "on simulated answers these phases start no step, so they were not drilled: {}",
                phases.join(", ")
            )
        })
    }

    /// The simulator serves any model, so a fallback may save a drill and still fail on the night.
    fn unready(&self, models: &BTreeSet<&str>) -> BTreeSet<String> {
        let keyed = models.iter().filter(|model| !Catalog::is_login(model));
        let faults = keyed.filter_map(|model| self.assembly.catalog.check(model).err());
        let notice = |fault: Fault| match fault.kind {
            FaultKind::Authentication => format!("a drill needs no key, but here {fault}"),
            _ => "a route of the drill is not set up here; `muleteer doctor` says what is missing"
                .to_owned(),
        };
        faults.map(notice).collect()
    }
}

fn cause(run: &Trace) -> Option<&Fault> {
    let of_steps = || run.unfinished().find_map(|step| step.fault.as_ref());
    run.view.error.as_ref().or_else(of_steps).or(run.view.swallowed.first())
}

fn nothing_to_drill(clean: &Trace) -> Fault {
    let message = "the workflow finishes no step even when nothing fails";
    match cause(clean) {
        Some(fault) => Fault { message: format!("{message}: {fault}"), ..fault.clone() },
        None => Fault::new(FaultKind::Usage, message).hint("give it the `--args` that it needs"),
    }
}

fn shortfall(clean: &Trace) -> Option<String> {
    let status = Some(clean.status()).filter(|&status| status != RunStatus::Ok)?.name();
    let cause = cause(clean).map(|fault| format!(": {fault}")).unwrap_or_default();
    Some(format!(
        "on simulated answers the run is {status} even when nothing fails, \
         so only the steps that it reaches were drilled{cause}"
    ))
}
