//! Parity: one job on several routes, each run in a fresh copy of the project.

mod bench;
mod corpus;
mod scorecard;
mod series;

use std::str::FromStr;
use std::time::Instant;

use muleteer_core::{
    AttemptEvent, Event, Fault, FaultKind, Message, ObjectId, Record, Route, RunStatus, StepSpec,
};
use muleteer_engine::Admission;
use muleteer_workspace::snapshots::{Purpose, Snapshots, Tree};
use muleteer_workspace::{Extent, Scratch, cannot};
use tokio_util::sync::CancellationToken;

use self::bench::Bench;
pub use self::scorecard::{Check, Corpus, Diff, Difference, RouteScore, RunScore, Scorecard};
use self::series::Series;
use crate::run::assembly::Assembly;
use crate::run::simulation;
use crate::view::document::FORMAT;
use crate::view::runs::RunReport;
use crate::{App, Launch, Naming};

/// What to compare.
pub struct Parity {
    /// The job, and the flags that every run shares.
    pub launch: Launch,
    /// The others are compared with the first.
    pub routes: Vec<Entry>,
    /// Commands that judge each run's work. No agent sees them.
    pub checks: Vec<String>,
    /// How many runs each route gets.
    pub repeat: usize,
}

/// A route as the user names it: `RUNNER:MODEL`, or `default` for what `run` would take.
#[derive(Clone, Debug, Default)]
pub struct Entry(Option<(String, String)>);

/// How a comparison is getting on. Each names its route.
pub enum ParityProgress<'a> {
    /// The run of this name is starting.
    Run(&'a str, &'a str),
    /// The blocked corpus is starting.
    Corpus(&'a str),
    /// Something that the user should know.
    Notice(&'a str),
}

/// A route that has been found fit to run.
struct Entrant {
    name: String,
    launch: Launch,
    route: Route,
    assembly: Assembly,
    runs: Vec<(RunScore, ObjectId)>,
}

struct Contest<'a> {
    app: &'a App,
    checks: &'a [String],
    /// Outlive the copies, so that any two runs can be compared.
    snapshots: Snapshots,
    interrupt: &'a CancellationToken,
    observe: &'a mut dyn FnMut(ParityProgress<'_>),
}

impl App {
    /// Checks every route for free, and only then runs them, one run at a time.
    ///
    /// # Errors
    /// Nothing ran. A fault that comes later is in the scorecard, with all that was measured.
    pub async fn parity(
        &self,
        Parity { launch, routes, checks, repeat }: Parity,
        interrupt: &CancellationToken,
        observe: &mut dyn FnMut(ParityProgress<'_>),
    ) -> Result<Scorecard, Fault> {
        let simulator = launch.simulate.then(|| simulation::gateway(self)).transpose()?;
        let gateway = simulator.as_ref().map(muleteer_sim::Gateway::url);
        let entrants = routes.iter().map(|entry| Entrant::admit(self, &launch, entry, gateway));
        let mut entrants = entrants.collect::<Result<Vec<_>, _>>()?;
        entrants
            .iter()
            .try_for_each(|entrant| entrant.assembly.admit_checks_for_a_copy(&checks))?;
        let temp = &self.folders.temp;
        let store = tempfile::tempdir_in(temp).map_err(cannot("make a folder in", temp))?;
        let snapshots = self
            .assemble_for_gate(Default::default())?
            .snapshots_in(store.path().join("snapshots"))?;
        let mut contest = Contest { app: self, checks: &checks, snapshots, interrupt, observe };

        let mut card =
            Scorecard { format: FORMAT, simulated: launch.simulate, ..Scorecard::default() };
        let series = Series::new();
        if let Err(fault) = contest.run_all(&series, &mut entrants, repeat).await {
            if entrants.iter().all(|entrant| entrant.runs.is_empty()) {
                return Err(fault);
            }
            card.error = Some(fault);
        }
        match contest.differences(&entrants).await {
            Ok(differences) => card.differences = differences,
            Err(fault) => card.error = card.error.or(Some(fault)),
        }
        for entrant in entrants {
            if !interrupt.is_cancelled() {
                (contest.observe)(ParityProgress::Corpus(&entrant.name));
            }
            let corpus = corpus::run(self, &entrant, interrupt).await;
            let Entrant { name, route, runs, .. } = entrant;
            let runs = runs.into_iter().map(|(run, _)| run).collect();
            card.routes.push(RouteScore::of(name, route, runs, corpus));
        }
        card.interrupted = interrupt.is_cancelled();
        if let Err(fault) = series.keep(self, &card) {
            (contest.observe)(ParityProgress::Notice(&fault.message));
        }
        Ok(card)
    }
}

impl Entrant {
    fn admit(
        app: &App,
        launch: &Launch,
        entry: &Entry,
        gateway: Option<&str>,
    ) -> Result<Self, Fault> {
        let mut launch = launch.clone();
        if let Some((runner, model)) = entry.0.clone() {
            launch.choices.overrides.runner = Some(runner);
            launch.choices.overrides.model = Some(model);
        }
        let assembly = Assembly::load(app, &launch, gateway)?;
        let (router, step) = (assembly.router("")?, StepSpec::default());
        router.preflight()?;
        let admitted =
            Admission::new(&router, assembly.limits().max_cost.is_some(), 0).admit(&step)?;
        let route = admitted.candidates.into_iter().next().map(|candidate| candidate.route);
        let route =
            route.ok_or_else(|| Fault::new(FaultKind::Internal, "no route was admitted"))?;
        // Otherwise a route would get the credit for a stronger model's work.
        if router.escalation(&step).is_some() && entry.0.is_some() {
            launch.choices.overrides.escalate = launch.choices.overrides.model.clone();
        }
        let name = entry
            .0
            .as_ref()
            .map_or("default".to_owned(), |(runner, model)| format!("{runner}:{model}"));
        Ok(Self { name, launch, route, assembly, runs: Vec::new() })
    }
}

impl Contest<'_> {
    /// Routes take turns, so that a provider's slow minute does not fall on one of them alone.
    async fn run_all(
        &mut self,
        series: &Series,
        entrants: &mut [Entrant],
        repeat: usize,
    ) -> Result<(), Fault> {
        let turns = (0..repeat).flat_map({
            let count = entrants.len();
            move |_| 0..count
        });
        for (number, place) in (1_usize..).zip(turns) {
            if self.interrupt.is_cancelled() {
                break;
            }
            let run = self.run(&entrants[place], series.run(number)).await?;
            entrants[place].runs.push(run);
        }
        Ok(())
    }

    async fn run(
        &mut self,
        entrant: &Entrant,
        name: String,
    ) -> Result<(RunScore, ObjectId), Fault> {
        let Self { app, snapshots, interrupt, observe, .. } = self;
        let scratch =
            Scratch::of(&app.git(), &app.place, &app.folders.temp, Extent::Sources, |_| true)
                .await?;
        scratch.notice().iter().for_each(|notice| observe(ParityProgress::Notice(notice)));
        let copy = scratch.place();
        let mut tree = Tree::new(snapshots, &copy.root, Purpose::Restore);
        tree.scan().await?;
        let before = tree.snapshot().await?;

        let in_copy = App { copy: Some(copy.clone()), ..App::clone(app) };
        let pass = in_copy
            .start(entrant.launch.clone(), &Naming { name: Some(name.clone()), fresh: false })?;
        observe(ParityProgress::Run(&entrant.name, &name));
        let (start, mut tool_calls) = (Instant::now(), 0);
        let watch = |Record { event, .. }| match event {
            Event::Progress {
                event: AttemptEvent::Said { message: Message::Tool(_), .. }, ..
            } => tool_calls += 1,
            Event::Notice(text) | Event::Progress { event: AttemptEvent::Notice(text), .. } => {
                observe(ParityProgress::Notice(&text))
            }
            _ => {}
        };
        let RunReport { status, view, .. } = pass.drive(interrupt, watch).await;
        let seconds = start.elapsed().as_secs_f64();

        // Before the checks, which leave files of their own.
        tree.scan().await?;
        let after = tree.snapshot().await?;
        let diff = Diff::between(snapshots, before, after, &entrant.assembly.secrets()).await?;
        let bench = Bench {
            executor: entrant.assembly.executor(copy, bench::supplies(&entrant.assembly, copy)),
            route: &entrant.route,
            place: copy,
            watchdogs: entrant.assembly.limits().watchdogs,
            interrupt,
        };
        let checks = bench.check(self.checks, &entrant.assembly.policy).await;
        let score = RunScore {
            run: name,
            status,
            verified: status == RunStatus::Ok && checks.iter().all(|check| check.passed),
            error: view.error.or_else(|| view.steps.into_iter().find_map(|step| step.fault)),
            checks,
            diff,
            tool_calls,
            seconds,
            usage: view.usage,
        };
        Ok((score, after))
    }

    /// How each route's first run differs from that of the first route.
    async fn differences(&self, entrants: &[Entrant]) -> Result<Vec<Difference>, Fault> {
        let mut firsts =
            entrants.iter().filter_map(|entrant| Some((entrant, &entrant.runs.first()?.1)));
        let mut differences = Vec::new();
        if let Some((base, from)) = firsts.next() {
            for (other, to) in firsts {
                let diff =
                    Diff::between(&self.snapshots, *from, *to, &base.assembly.secrets()).await?;
                differences.push(Difference {
                    from: base.name.clone(),
                    to: other.name.clone(),
                    diff,
                });
            }
        }
        Ok(differences)
    }
}

impl FromStr for Entry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A model's id may hold colons of its own.
        match text.split_once(':') {
            None if text == "default" => Ok(Self(None)),
            Some((runner, model))
                if !runner.is_empty() && !runner.contains('/') && !model.is_empty() =>
            {
                Ok(Self(Some((runner.to_owned(), model.to_owned()))))
            }
            _ => Err("write it as RUNNER:MODEL, such as pi:acme/large, or as `default`"),
        }
    }
}
