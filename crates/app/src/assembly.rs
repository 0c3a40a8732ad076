//! Puts the parts of a run together from a launch and the settings. It writes nothing.

use std::sync::Arc;

use muleteer_config::{Catalog, Settings};
use muleteer_core::{Fault, FaultKind, Place, Source, StepSpec};
use muleteer_engine::Limits;
use muleteer_executor::{Local, Machine};
use muleteer_gate::sandbox::{Level, Sandbox};
use muleteer_routing::{Context, Router};
use muleteer_runners::Registry;
use muleteer_script::{Library, Script, Setup, Workflow};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::task::Task;
use crate::{App, Choices, Job, Launch};

const TASK: &str = "task";

/// A launch whose settings and script have been read and found sound.
pub(crate) struct Assembly {
    pub(crate) app: App,
    pub(crate) job: LoadedJob,
    choices: Choices,
    settings: Arc<Settings>,
    catalog: Arc<Catalog>,
}

pub(crate) enum LoadedJob {
    Workflow { workflow: Box<Workflow>, args: Option<Value>, library: Library },
    Task { prompt: String, program: String },
}

impl Assembly {
    /// With a `gateway`, that serves every model.
    pub(crate) fn load(app: &App, launch: &Launch, gateway: Option<&str>) -> Result<Self, Fault> {
        let app = App { place: crate::locate(&launch.cwd)?, ..app.clone() };
        let settings = Arc::new(Settings::load(&app.folders, &app.place.root, app.trust_once)?);
        let catalog = Catalog::new(&settings, &app.environment, &app.folders)?;
        let catalog =
            Arc::new(if let Some(url) = gateway { catalog.simulated(url) } else { catalog });
        let job = match &launch.job {
            Job::Workflow { workflow, args } => {
                let library = Library::new(&app.place, app.folders.claude.clone());
                LoadedJob::Workflow {
                    workflow: library.workflow(workflow)?.into(),
                    args: args.clone(),
                    library,
                }
            }
            Job::Task { prompt, program } => load_task(&settings, prompt, program.as_deref())?,
        };
        Ok(Self { app, job, choices: launch.choices.clone(), settings, catalog })
    }

    /// The name that the settings know this job by.
    pub(crate) fn program(&self) -> &str {
        match &self.job {
            LoadedJob::Workflow { workflow, .. } => &workflow.meta.name,
            LoadedJob::Task { program, .. } => program,
        }
    }

    /// The router of the run called `run`.
    pub(crate) fn router(&self, run: &str) -> Result<Router, Fault> {
        let context = Context {
            program: self.program().to_owned(),
            run: run.to_owned(),
            overrides: self.choices.overrides.clone(),
            runners: self.runners().profiles(),
        };
        Router::new(self.settings.clone(), self.catalog.clone(), &self.app.environment, context)
    }

    pub(crate) fn limits(&self) -> Limits {
        let (flags, settings) = (self.choices.limits, &self.settings.limits);
        Limits {
            concurrency: flags.concurrency.unwrap_or(settings.concurrency),
            retries: settings.retries,
            max_turns: settings.max_turns,
            max_steps: flags.max_steps.unwrap_or(settings.max_steps),
            max_output_tokens: flags.max_output_tokens.or(settings.max_output_tokens),
            max_cost: flags.max_cost.or(settings.max_cost),
            wait_for_quota: self.choices.wait,
        }
    }

    pub(crate) fn source(
        &self,
        router: &Router,
        interrupt: CancellationToken,
    ) -> Result<Box<dyn Source>, Fault> {
        match &self.job {
            LoadedJob::Workflow { workflow, args, library } => {
                let limits = &self.settings.limits;
                let setup = Setup {
                    library: library.clone(),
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
            LoadedJob::Task { prompt, program } => {
                let parts = [router.prompt().unwrap_or_default(), prompt]
                    .into_iter()
                    .filter(|part| !part.trim().is_empty());
                let prompt = parts.collect::<Vec<_>>().join("\n\n");
                if prompt.is_empty() {
                    return Err(Fault::new(FaultKind::Usage, "the prompt is empty").hint(
                        "say what to do: muleteer task \"PROMPT\", or `-` to read it from stdin",
                    ));
                }
                Ok(Box::new(Task(StepSpec {
                    prompt,
                    label: Some(program.clone()),
                    ..StepSpec::default()
                })))
            }
        }
    }

    /// The executor for steps that work in `place`: the project, or a scratch copy of it.
    pub(crate) fn executor(&self, place: &Place) -> Local {
        let App { folders, environment, place: project, .. } = &self.app;
        let mut protected =
            vec![folders.config.clone(), folders.data.clone(), project.root.join(".muleteer")];
        protected.extend((place != project).then(|| project.root.clone()));
        let machine = Machine {
            sandbox: Arc::new(Sandbox::new(
                Level::Bubblewrap,
                std::env::current_exe().unwrap_or_default(),
                &self.catalog.shell_environment(environment),
            )),
            environment: self.catalog.shell_environment(environment).into(),
            secrets: self.catalog.secrets().into(),
            temp: vec![folders.temp.clone(), "/tmp".into()],
            protected,
            worktrees: if place == project {
                folders.worktrees.clone()
            } else {
                place.root.join(".git/muleteer-worktrees")
            },
            home: folders.home.clone(),
            claude: folders.claude.clone(),
        };
        Local::new(self.runners(), machine)
    }

    fn runners(&self) -> Registry {
        Registry::new(
            self.catalog.clone(),
            &self.settings,
            &self.app.environment,
            &self.app.folders,
        )
    }
}

fn load_task(settings: &Settings, prompt: &str, program: Option<&str>) -> Result<LoadedJob, Fault> {
    let program = program.unwrap_or(TASK);
    if program != TASK && !settings.programs.contains_key(program) {
        return Err(Fault::new(FaultKind::Usage, format!("no program is named `{program}`"))
            .hint(format!("define it under [programs.{program}] in the settings"))
            .suggest(program, settings.programs.keys().map(String::as_str)));
    }
    Ok(LoadedJob::Task { prompt: prompt.to_owned(), program: program.to_owned() })
}
