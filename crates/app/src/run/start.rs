//! Starting and resuming runs.

use muleteer_core::{Event, Fault, FaultKind, StepSpec, stored};
use muleteer_engine::Admission;
use muleteer_journal::{Journal, Lock, NewRun, RunEntry};
use muleteer_mission::Order;
use muleteer_sim::Gateway;

use crate::pi_runner::status::Files;
use crate::run::afresh::EarlierRun;
use crate::run::assembly::{Assembly, LoadedJob};
use crate::run::simulation;
use crate::{App, Choices, Job, Launch, Naming, Pass, view};

/// The field of a stored launch that has its job in full, if `job` is redacted.
const SEALED_JOB: &str = "sealed_job";

/// What becomes of a finished run whose project others have changed.
#[derive(Clone, Copy, PartialEq)]
enum Outdated {
    SetAside,
    Continued,
}

impl App {
    /// Checks all that can be checked for free, and only then claims the run.
    ///
    /// A finished run of that name is set aside if others have changed the project since.
    pub fn start(&self, launch: Launch, naming: &Naming) -> Result<Pass, Fault> {
        self.claim(launch, naming, Outdated::SetAside)
    }

    fn claim(
        &self,
        mut launch: Launch,
        naming: &Naming,
        outdated: Outdated,
    ) -> Result<Pass, Fault> {
        self.refuse_an_agent()?;
        naming.check()?;
        crate::run::open_files::check()?;
        self.settle_worktree(&mut launch, naming)?;
        self.settle_fleet(&mut launch)?;
        let (mut assembly, simulator) = self.assemble(&launch)?;
        assembly.check_mission(naming)?;
        let router = assembly.router(naming.name.as_deref().unwrap_or_default())?;
        assembly.check_prompt(&router)?;
        assembly.check_range(&router, naming.name.as_deref().filter(|_| !naming.fresh))?;
        router.preflight()?;
        if launch.choices.operation.fleet.server().is_none() {
            assembly.sandbox.satisfies(&assembly.policy)?;
        }
        Admission::new(&router, assembly.limits().max_cost.is_some(), 0)
            .admit(&StepSpec::default())?;
        let is_mission = matches!(assembly.job, LoadedJob::Mission(_));
        let is_on_fleet = launch.choices.operation.fleet.server().is_some();
        if is_mission || is_on_fleet || launch.choices.operation.worktree || self.copy.is_some() {
            assembly.admit_checks_for_a_copy(assembly.job.checks())?;
        } else {
            assembly.admit_checks(assembly.job.checks())?;
        }
        Files::of_run(&assembly, naming.name.as_deref())?;

        let earlier = EarlierRun::find(&assembly, naming)?;
        let afresh = match earlier.as_ref().filter(|_| outdated == Outdated::SetAside) {
            Some(earlier) => earlier.why_outdated(&assembly, launch.simulate)?,
            None => None,
        };
        let output = &mut launch.choices.operation.output;
        output.extend(earlier.iter().filter(|_| afresh.is_none()).flat_map(EarlierRun::output));
        output.retain(|file| file.starts_with(&assembly.app.place.root));
        assembly.choices.operation.output.clone_from(output);

        if let (Job::Workflow { workflow: stored, .. }, LoadedJob::Workflow { workflow, .. }) =
            (&mut launch.job, &assembly.job)
        {
            *stored = workflow.path.to_string_lossy().into_owned();
        }
        // A resume must never apply a copy's saved answers to the project.
        if let Some(copy) = &self.copy {
            launch.cwd.clone_from(&copy.cwd);
        }
        let mut stored = serde_json::to_value(&launch).map_err(unstorable)?;
        let journal = Journal::open(&self.folders.data)?;
        if let Some(sealed) = self.sealer().seal(&mut stored["job"], &assembly.secrets()) {
            stored[SEALED_JOB] = sealed.into();
        }
        let journal = journal.claim(&NewRun {
            project: &self.copy.as_ref().unwrap_or(&assembly.app.place).root,
            name: naming.name.as_deref(),
            program: assembly.program(),
            simulated: launch.simulate,
            fresh: naming.fresh || afresh.is_some(),
            launch: stored,
        })?;
        let mut pass = Pass::new(assembly, journal, simulator)?;
        if let Some(why) = afresh {
            pass.record(Event::StartedAfresh(why));
        }
        Ok(pass)
    }

    /// Takes up the run called `name` as it was launched, but for the new `choices`.
    pub fn resume(&self, name: &str, choices: Choices) -> Result<Pass, Fault> {
        self.take_up(name, choices, None)
    }

    /// The same, with a new `order` if it is a mission.
    pub(crate) fn take_up(
        &self,
        name: &str,
        choices: Choices,
        order: Option<Order>,
    ) -> Result<Pass, Fault> {
        let (journal, run) = view::runs::find(self, name)?;
        let mut launch = self.stored_launch(&journal, &run)?;
        launch.choices.range = launch.choices.range.remainder(&journal, &run)?;
        let launch = Launch { choices: launch.choices.amended(choices), ..launch };
        let naming = Naming { name: Some(run.name), fresh: false };
        let mut pass = self.claim(launch, &naming, Outdated::Continued)?;
        pass.order(order)?;
        Ok(pass)
    }

    /// Takes over the run called `name` from the parent process that claimed it.
    pub fn adopt(&self, name: &str, lock: Lock) -> Result<Pass, Fault> {
        let (journal, run) = view::runs::find(self, name)?;
        let (assembly, simulator) = self.assemble(&self.stored_launch(&journal, &run)?)?;
        Pass::new(assembly, journal.adopt(run, lock), simulator)
    }

    pub(crate) fn assemble(&self, launch: &Launch) -> Result<(Assembly, Option<Gateway>), Fault> {
        let simulator = launch.simulate.then(|| simulation::gateway(self)).transpose()?;
        Ok((Assembly::load(self, launch, simulator.as_ref().map(Gateway::url))?, simulator))
    }

    fn stored_launch(&self, journal: &Journal, run: &RunEntry) -> Result<Launch, Fault> {
        let mut stored = journal.launch(run)?;
        if let Some(sealed) = stored[SEALED_JOB].as_str() {
            stored["job"] = self.sealer().unseal(sealed).ok_or_else(|| {
                let name = &run.name;
                let message =
                    format!("run {name} was given a secret, which this data folder cannot decrypt");
                Fault::new(FaultKind::Usage, message)
                    .hint(format!("give the command that started it again, with `--run {name}`"))
            })?;
        }
        stored::from_value(&stored)
            .map_err(unstorable)?
            .ok_or_else(|| stored::needs_upgrade(&run.name))
    }
}

fn unstorable(error: serde_json::Error) -> Fault {
    Fault::new(FaultKind::Journal, format!("the run's launch does not fit the journal: {error}"))
}
