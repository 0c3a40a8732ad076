//! `plan`: what a script would do, found by feeding it sample answers. No model is called.

mod graph;
mod io_map;
mod rehearsal;

use muleteer_contract::{Bases, Contract};
use muleteer_core::{Fault, Place, Route, StepId, Usage};
use muleteer_routing::Router;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use self::io_map::{FileFlow, IoMap};
use crate::run::assembly::{Assembly, LoadedJob};
use crate::view::document::{FORMAT, FaultDocument, StepDocument, Totals};
use crate::{App, Launch};

/// What a run would do.
#[derive(Debug, Default)]
pub struct Plan {
    /// The workflow's name.
    pub program: String,
    /// The workflow's description.
    pub description: String,
    /// In the order in which they would be asked for.
    pub steps: Vec<PlannedStep>,
    /// What would fail.
    pub problems: Vec<Fault>,
    /// What the user should know besides.
    pub notices: Vec<String>,
    /// Where its contracts' paths start.
    bases: Bases,
}

/// A step that a run would have.
#[derive(Debug)]
pub struct PlannedStep {
    /// The id that it would have.
    pub id: StepId,
    /// For display.
    pub label: String,
    /// The phase that it would be shown under.
    pub phase: Option<String>,
    /// What the agent would be asked.
    pub prompt: String,
    /// What it must leave on disk.
    pub contract: Option<Contract>,
    /// Its agent type.
    pub agent: Option<String>,
    /// Its first choice of route, if one can be named.
    pub route: Option<Route>,
    /// Counted from 1. The steps of a stage can run together.
    pub stage: usize,
    /// Counted from 1. The steps of a lane follow one another.
    pub lane: usize,
    /// The steps that it waits for, by their place in the plan.
    pub after: Vec<usize>,
    /// It was asked for after a sample answer, so a real run may differ.
    pub sample: bool,
}

impl App {
    /// Plans `launch`. It needs no key and writes nothing.
    pub fn plan(&self, launch: &Launch) -> Result<Plan, Fault> {
        Assembly::load(self, launch, None)?.plan("")
    }
}

impl Assembly {
    /// The plan of the run called `run`.
    pub(crate) fn plan(&self, run: &str) -> Result<Plan, Fault> {
        let description = match &self.job {
            LoadedJob::Workflow { workflow, .. } => workflow.meta.description.clone(),
            LoadedJob::Task { .. } | LoadedJob::Mission(_) => String::new(),
        };
        let mut plan = self.rehearse(&self.router(run)?)?;
        plan.notices.extend(self.notices.clone());
        let Place { root, cwd } = self.app.place.clone();
        let project = self.conventions().project_dir.map(|folder| cwd.join(folder));
        let bases = Bases { cwd, root, project };
        Ok(Plan { program: self.program().to_owned(), description, bases, ..plan })
    }

    /// What its source would ask for.
    pub(crate) fn rehearse(&self, router: &Router) -> Result<Plan, Fault> {
        let mut supplies = self.supplies(&self.app.place);
        supplies.skills = router.skills().into();
        Ok(rehearsal::rehearse(
            self.source(router, CancellationToken::new())?,
            router,
            &supplies,
            &self.policy,
            &self.limits(),
        ))
    }
}

#[derive(Serialize)]
struct PlanDocument<'a> {
    format: u32,
    program: &'a str,
    description: &'a str,
    sample: bool,
    steps: Vec<PlannedStepDocument<'a>>,
    totals: Totals,
    problems: Vec<FaultDocument<'a>>,
    notices: &'a [String],
}

#[derive(Serialize)]
struct PlannedStepDocument<'a> {
    #[serde(flatten)]
    step: StepDocument<'a>,
    stage: usize,
    lane: usize,
    after: Vec<&'a StepId>,
    sample: bool,
    agent_type: Option<&'a str>,
    prompt: &'a str,
}

impl Plan {
    /// Whether any step depends on a sample answer.
    pub fn is_sample(&self) -> bool {
        self.steps.iter().any(|step| step.sample)
    }

    /// The plan as JSON.
    pub fn document(&self) -> impl Serialize {
        let steps = self.steps.iter().map(|step| PlannedStepDocument {
            step: StepDocument::pending(
                &step.id,
                &step.label,
                step.phase.as_deref(),
                step.route.as_ref(),
            ),
            stage: step.stage,
            lane: step.lane,
            after: step.after.iter().map(|&place| &self.steps[place].id).collect(),
            sample: step.sample,
            agent_type: step.agent.as_deref(),
            prompt: &step.prompt,
        });
        PlanDocument {
            format: FORMAT,
            program: &self.program,
            description: &self.description,
            sample: self.is_sample(),
            steps: steps.collect(),
            totals: Totals { steps: self.steps.len(), usage: Usage::default() },
            problems: self.problems.iter().map(Into::into).collect(),
            notices: &self.notices,
        }
    }
}
