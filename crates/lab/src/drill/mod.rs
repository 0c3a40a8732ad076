//! Drills: the user's own workflow and routes, once for each fault, with every provider simulated.

mod advice;
mod annotation;
mod child;
mod injection;
mod model;
mod prompt_files;
mod trace;
mod trial;
mod trial_dir;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt as _, stream};
use muleteer_app::App;
use muleteer_app::run::{Assembly, Launch, RangeFlags, open_files};
use muleteer_app::view::document::FORMAT;
use muleteer_config::Catalog;
use muleteer_core::{Fault, FaultKind, RunStatus};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::advice::Adviser;
pub use self::child::{ChildRequest, run_child};
pub use self::injection::DrillFault;
use self::injection::Injection;
use self::trace::RunTrace;
pub use self::trial::Trial;
use self::trial_dir::TrialDir;

/// A trial mostly waits to retry, but each may hold a program for every step that is running.
const TRIALS_AT_ONCE: usize = 4;
/// A stall is noticed after this long. A slow machine or runner gets more.
const SHORTEST_STALL: Duration = Duration::from_secs(2);

/// What a drill found.
#[derive(Clone, Debug, Serialize)]
pub struct Drill {
    pub format: u32,
    pub workflow: String,
    /// The workflow survived every trial.
    pub survived: bool,
    /// How the run ends when nothing fails.
    pub status: RunStatus,
    /// How many steps finish when nothing fails.
    pub steps: usize,
    /// One for each fault, and for each provider that the fault can strike.
    pub trials: Vec<Trial>,
    pub notices: Vec<String>,
}

struct DrillRunner<'a> {
    assembly: Assembly,
    launch: Launch,
    interrupt: &'a CancellationToken,
}

/// Runs `launch` cleanly, and then under each of `faults`. `observe` hears of each trial as it ends.
///
/// # Errors
/// The workflow cannot run, or the drill was stopped.
pub async fn run(
    app: &App,
    mut launch: Launch,
    faults: &[DrillFault],
    interrupt: &CancellationToken,
    observe: &dyn Fn(&Trial),
) -> Result<Drill, Fault> {
    open_files::check()?;
    (launch.simulate, launch.choices.range) = (true, RangeFlags::default());
    let assembly = Assembly::load(app, &launch)?;
    // The simulator would serve even a misspelt provider.
    assembly.router("")?;
    let runner = DrillRunner { assembly, launch, interrupt };
    let clean = runner.run(&Injection::default(), None).await?;
    let steps = clean.finished().count();
    if steps == 0 {
        return Err(nothing_to_drill(&clean));
    }

    let trials = stream::iter(runner.injections(faults, &clean))
        .map(|(fault, injection)| runner.trial(fault, injection, &clean, observe));
    // Every trial runs to its end, so that none leaves a process or a folder.
    let trials: Vec<Result<_, Fault>> = trials.buffered(TRIALS_AT_ONCE).collect().await;
    let (trials, runs): (Vec<Trial>, Vec<RunTrace>) =
        trials.into_iter().collect::<Result<_, _>>()?;

    let mut notices = clean.notices.clone();
    notices.extend(incomplete_run(&clean).or_else(|| runner.unreached_phases(&clean)));
    let models: BTreeSet<_> = runs.iter().chain([&clean]).flat_map(RunTrace::models).collect();
    notices.extend(runner.unusable_routes(&models));
    Ok(Drill {
        format: FORMAT,
        workflow: runner.assembly.program().to_owned(),
        survived: trials.iter().all(|trial| trial.survived),
        status: clean.status(),
        steps,
        trials,
        notices,
    })
}

impl DrillRunner<'_> {
    /// Providers fail one at a time, since a fallback is no use if it fails too.
    fn injections(&self, faults: &[DrillFault], clean: &RunTrace) -> Vec<(DrillFault, Injection)> {
        let models = clean.models().into_iter();
        let providers: BTreeSet<_> = models.filter_map(|model| model.split('/').next()).collect();
        let mut injections = Vec::new();
        for &fault in DrillFault::ALL.iter().filter(|fault| faults.contains(fault)) {
            let mut base = Injection {
                fault: Some(fault),
                quota_returns: self.launch.choices.wait,
                ..Injection::default()
            };
            if fault == DrillFault::Stall {
                base.notice_stall_within(SHORTEST_STALL + 3 * clean.slowest, &self.assembly);
            }
            let injection = |provider: Option<&str>| Injection {
                provider: provider.map(str::to_owned),
                ..base.clone()
            };
            if fault.affects_a_provider() {
                injections
                    .extend(providers.iter().map(|provider| (fault, injection(Some(provider)))));
            } else {
                injections.push((fault, injection(None)));
            }
        }
        injections
    }

    async fn trial(
        &self,
        fault: DrillFault,
        injection: Injection,
        clean: &RunTrace,
        observe: &dyn Fn(&Trial),
    ) -> Result<(Trial, RunTrace), Fault> {
        let dies_after = (fault == DrillFault::Kill).then(|| clean.finished().count() / 2);
        let run = self.run(&injection, dies_after).await?;
        let groups = self.assembly.settings.groups.keys().map(String::as_str).collect();
        let adviser = Adviser { clean, program: self.assembly.program(), groups };
        let trial = Trial::judge(fault, injection.provider, &run, &adviser);
        observe(&trial);
        Ok((trial, run))
    }

    async fn run(
        &self,
        injection: &Injection,
        dies_after: Option<usize>,
    ) -> Result<RunTrace, Fault> {
        if self.interrupt.is_cancelled() {
            return Err(trial_dir::stopped());
        }
        let dir = TrialDir::prepare(&self.assembly.app).await?;
        if dies_after.is_some() {
            dir.pass(&self.launch, injection, dies_after, self.interrupt).await?;
        }
        dir.pass(&self.launch, injection, None, self.interrupt).await?;
        let mut trace = dir.trace()?;
        trace.notices.extend(dir.scratch.notice());
        Ok(trace)
    }

    /// Simulated answers may send a script down a short branch.
    fn unreached_phases(&self, clean: &RunTrace) -> Option<String> {
        let workflow = self.assembly.workflow()?;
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

    /// The simulator serves any model, so a fallback may pass a drill and still fail in a real run.
    fn unusable_routes(&self, models: &BTreeSet<&str>) -> BTreeSet<String> {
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

fn cause(run: &RunTrace) -> Option<&Fault> {
    let of_steps = || run.unfinished().find_map(|step| step.fault.as_ref());
    run.view.error.as_ref().or_else(of_steps).or(run.view.swallowed.first())
}

fn nothing_to_drill(clean: &RunTrace) -> Fault {
    let message = "the workflow finishes no step even when nothing fails";
    match cause(clean) {
        Some(fault) => Fault { message: format!("{message}: {fault}"), ..fault.clone() },
        None => Fault::new(FaultKind::Usage, message).hint("give it the `--args` that it needs"),
    }
}

fn incomplete_run(clean: &RunTrace) -> Option<String> {
    let status = Some(clean.status()).filter(|&status| status != RunStatus::Ok)?.name();
    let cause = cause(clean).map(|fault| format!(": {fault}")).unwrap_or_default();
    Some(format!(
        "on simulated answers the run is {status} even when nothing fails, \
         so only the steps that it reaches were drilled{cause}"
    ))
}
