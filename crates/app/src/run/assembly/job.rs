//! From a launch's job to the source of its steps.

use muleteer_config::{Library, Settings};
use muleteer_core::text::defuse_markers;
use muleteer_core::{Fault, FaultKind, Source, StepSpec};
use muleteer_journal::RunEntry;
use muleteer_mission::{Mission, MissionSource, Role, StepBuilder};
use muleteer_routing::Router;
use muleteer_script::{Script, Setup, Workflow, Workflows};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Assembly;
use crate::run::mission::{self, Commission};
use crate::run::task::Task;
use crate::{Choices, Job};

const TASK: &str = "task";

/// A [`Job`] whose script, program or profile has been found.
pub(crate) enum LoadedJob {
    Workflow { workflow: Box<Workflow>, args: Option<Value> },
    Task { prompt: String, program: String, checks: Vec<String>, role: Option<Role> },
    Mission(Commission),
}

impl LoadedJob {
    pub(super) fn load(
        job: &Job,
        library: &Library,
        settings: &Settings,
        choices: &Choices,
    ) -> Result<Self, Fault> {
        Ok(match job {
            Job::Workflow { workflow, args } => Self::Workflow {
                workflow: Workflows::of(library).find(workflow)?.into(),
                args: args.clone(),
            },
            Job::Task { prompt, program, checks, role } => Self::Task {
                prompt: prompt.clone(),
                program: program_or(TASK, settings, program.as_deref())?,
                checks: checks.clone(),
                role: *role,
            },
            Job::Mission(wanted) => {
                let program = program_or(mission::PROGRAM, settings, wanted.program.as_deref())?;
                Self::Mission(Commission::load(wanted, program, settings, choices)?)
            }
        })
    }

    /// The commands that the user holds it to.
    pub(crate) fn checks(&self) -> &[String] {
        match self {
            Self::Workflow { .. } => &[],
            Self::Task { checks, .. } => checks,
            Self::Mission(commission) => &commission.brief.checks,
        }
    }

    pub(super) fn program(&self) -> &str {
        match self {
            Self::Workflow { workflow, .. } => &workflow.meta.name,
            Self::Task { program, .. } | Self::Mission(Commission { program, .. }) => program,
        }
    }
}

impl Assembly {
    /// Refuses a task that asks for nothing.
    pub(crate) fn check_prompt(&self, router: &Router) -> Result<(), Fault> {
        match &self.job {
            LoadedJob::Task { prompt, .. } => whole_prompt(router, prompt).map(drop),
            LoadedJob::Workflow { .. } | LoadedJob::Mission(_) => Ok(()),
        }
    }

    pub(crate) fn source(
        &self,
        router: &Router,
        interrupt: CancellationToken,
    ) -> Result<Box<dyn Source>, Fault> {
        match &self.job {
            LoadedJob::Workflow { workflow, args } => {
                let limits = &self.settings.limits;
                let setup = Setup {
                    library: self.library.clone(),
                    args: args.clone(),
                    budget_total: self.limits().max_output_tokens,
                    limits: muleteer_script::Limits {
                        busy: limits.script_timeout,
                        memory_bytes: limits.script_memory_mib.saturating_mul(1 << 20),
                    },
                    interrupted: Box::new(move || interrupt.is_cancelled()),
                };
                Ok(Box::new(Script::new(Workflow::clone(workflow), setup)?))
            }
            LoadedJob::Task { prompt, program, checks, role } => {
                // A child's prompt is a model's text, and so sets no contract.
                let prompt =
                    &self.choices.child.map_or_else(|| prompt.clone(), |_| defuse_markers(prompt));
                let step = StepSpec {
                    prompt: whole_prompt(router, prompt)?,
                    label: Some(program.clone()),
                    contract: (!checks.is_empty()).then(|| json!({"checks": checks})),
                    ..role.map(|role| self.step_builder(router).direct(role)).unwrap_or_default()
                };
                Ok(Box::new(Task(match self.choices.child {
                    Some(child) => child.adopt(step),
                    None => step,
                })))
            }
            LoadedJob::Mission(commission) => {
                let mut mission = Mission::default();
                commission.news_for(&mission).iter().for_each(|fact| mission.apply(fact));
                Ok(self.director(router, mission, None))
            }
        }
    }

    /// The source that takes `mission` on from where it stands. It has no `run` until that is claimed.
    pub(crate) fn director(
        &self,
        router: &Router,
        mission: Mission,
        run: Option<&RunEntry>,
    ) -> Box<dyn Source> {
        let (name, is_simulated) = run.map_or(("", false), |run| (&run.name, run.simulated));
        Box::new(MissionSource::new(mission, name, is_simulated, self.step_builder(router)))
    }

    fn step_builder(&self, router: &Router) -> StepBuilder {
        let groups = self.settings.groups.iter().filter(|(_, group)| !group.routes.is_empty());
        StepBuilder {
            groups: groups.map(|(name, _)| name.clone()).collect(),
            max_turns: self.settings.limits.max_turns,
            prompt: router.prompt().map(str::to_owned),
        }
    }
}

/// A task's `prompt`, after that of its program.
fn whole_prompt(router: &Router, prompt: &str) -> Result<String, Fault> {
    let parts = router.prompt().into_iter().chain([prompt]);
    let parts = Vec::from_iter(parts.filter(|part| !part.trim().is_empty()));
    if parts.is_empty() {
        return Err(Fault::new(FaultKind::Usage, "the prompt is empty")
            .hint("say what to do: muleteer task \"PROMPT\", or `-` to read it from stdin"));
    }
    Ok(parts.join("\n\n"))
}

fn program_or(usual: &str, settings: &Settings, program: Option<&str>) -> Result<String, Fault> {
    let program = program.unwrap_or(usual);
    if program != usual && !settings.programs.contains_key(program) {
        return Err(Fault::new(FaultKind::Usage, format!("no program is named `{program}`"))
            .hint(format!("define it under [programs.{program}] in the settings"))
            .suggest(program, settings.programs.keys().map(String::as_str)));
    }
    Ok(program.to_owned())
}
