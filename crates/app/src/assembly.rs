//! Puts the parts of a run together from a launch and the settings. It writes nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use muleteer_config::{Catalog, Services, Settings};
use muleteer_core::{Conventions, Fault, FaultKind, Place, Policy, Source, StepSpec, Watchdogs};
use muleteer_engine::Limits;
use muleteer_executor::{Local, Machine};
use muleteer_gate::sandbox::Sandbox;
use muleteer_mission::{Director, Mission, Role, Staffing};
use muleteer_routing::{Context, Router};
use muleteer_runners::Registry;
use muleteer_script::{Extensions, Library, Script, Setup, Workflow};
use muleteer_tools::{Secrets, Supplies};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::gate::environment;
use crate::gate::policies::{self, Resolved};
use crate::mission::{self, Commission};
use crate::pi_runner::Setting;
use crate::task::Task;
use crate::{App, Choices, Job, Launch};

const TASK: &str = "task";

/// A launch whose settings and script have been read and found sound.
pub(crate) struct Assembly {
    pub(crate) app: App,
    pub(crate) job: LoadedJob,
    pub(crate) policy: Arc<Policy>,
    pub(crate) sandbox: Arc<Sandbox>,
    /// What the user should hear at the start.
    pub(crate) notices: Vec<String>,
    pub(crate) choices: Choices,
    settings: Arc<Settings>,
    pub(crate) catalog: Arc<Catalog>,
    services: Services,
    library: Library,
}

pub(crate) enum LoadedJob {
    Workflow { workflow: Box<Workflow>, args: Option<Value> },
    Task { prompt: String, program: String, checks: Vec<String>, role: Option<Role> },
    Mission(Commission),
}

impl LoadedJob {
    fn program(&self) -> &str {
        match self {
            Self::Workflow { workflow, .. } => &workflow.meta.name,
            Self::Task { program, .. } | Self::Mission(Commission { program, .. }) => program,
        }
    }
}

impl Assembly {
    /// With a `gateway`, that serves every model.
    pub(crate) fn load(app: &App, launch: &Launch, gateway: Option<&str>) -> Result<Self, Fault> {
        let app = App { place: crate::locate(&launch.cwd)?, ..app.clone() };
        let Setting { app, mut settings, mut choices, notices: remarks } =
            Setting::load(app, &launch.choices)?;
        if let Some(rig) = &app.rig {
            rig.hasten(&mut settings.limits, &mut choices.limits);
        }
        let settings = Arc::new(settings);
        let catalog = Catalog::new(&settings, &app.environment, &app.folders)?
            .keys_elsewhere(choices.operation.fleet.server().is_some());
        let catalog =
            Arc::new(if let Some(url) = gateway { catalog.simulated(url) } else { catalog });
        let services = Services::load(&settings, &app.environment, &app.place.root)?;
        let library = Library::new(&app.place, app.folders.claude.clone())
            .with_plugins(&launch.choices.plugin_dirs)?;
        let job = match &launch.job {
            Job::Workflow { workflow, args } => LoadedJob::Workflow {
                workflow: library.workflow(workflow)?.into(),
                args: args.clone(),
            },
            Job::Task { prompt, program, checks, role } => LoadedJob::Task {
                prompt: prompt.clone(),
                program: program_or(TASK, &settings, program.as_deref())?,
                checks: checks.clone(),
                role: *role,
            },
            Job::Mission(wanted) => {
                let program = program_or(mission::PROGRAM, &settings, wanted.program.as_deref())?;
                LoadedJob::Mission(Commission::load(wanted, program, &settings, &choices)?)
            }
        };
        let Resolved { policy, level, mut notices } =
            policies::resolve(&app, &settings, &choices, job.program())?;
        notices.extend(remarks);
        notices.extend(concurrency(&choices, &settings).1);
        let grantable = catalog.grantable(&policy.variables().collect());
        for name in policy.variables().filter(|name| app.environment.get(name).is_some()) {
            if !grantable.iter().any(|(granted, ..)| granted == name) {
                notices.push(format!(
                    "{name} holds a provider's key, so no grant passes it to commands"
                ));
            }
        }
        let helper = std::env::current_exe().unwrap_or_default();
        let sandbox = Arc::new(Sandbox::new(level, helper, &shell_environment(&catalog, &app)));
        let policy = Arc::new(policy);
        let mut assembly = Self {
            app,
            job,
            policy,
            sandbox,
            notices,
            choices,
            settings,
            catalog,
            services,
            library,
        };
        let secrets = assembly.secrets();
        if let LoadedJob::Mission(Commission { brief, .. }) = &mut assembly.job {
            // As the journal will hold it, so that a resume finds the same brief.
            brief.checks.iter_mut().chain([&mut brief.goal]).for_each(|text| secrets.scrub(text));
        }
        Ok(assembly)
    }

    /// The name that the settings know this job by.
    pub(crate) fn program(&self) -> &str {
        self.job.program()
    }

    /// The router of the run called `run`.
    pub(crate) fn router(&self, run: &str) -> Result<Router, Fault> {
        let mut runners = self.runners().profiles();
        if self.choices.operation.fleet.server().is_some() {
            // It is the workers that need the programs.
            runners.iter_mut().for_each(|runner| runner.installation = None);
        }
        let context = Context {
            program: self.program().to_owned(),
            run: run.to_owned(),
            overrides: self.choices.overrides.clone(),
            runners,
        };
        Router::new(self.settings.clone(), self.catalog.clone(), &self.app.environment, context)
    }

    pub(crate) fn limits(&self) -> Limits {
        let (flags, settings) = (self.choices.limits, &self.settings.limits);
        let profile_cost = if let LoadedJob::Mission(it) = &self.job { it.max_cost } else { None };
        Limits {
            concurrency: concurrency(&self.choices, &self.settings).0,
            retries: settings.retries,
            max_turns: settings.max_turns,
            max_steps: flags.max_steps.unwrap_or(settings.max_steps),
            max_output_tokens: flags.max_output_tokens.or(settings.max_output_tokens),
            max_cost: flags.max_cost.or(profile_cost).or(settings.max_cost),
            wait_for_quota: self.choices.wait,
            keep_going: self.choices.keep_going,
            watchdogs: Watchdogs {
                step_timeout: flags.step_timeout.unwrap_or(settings.step_timeout),
                stall_timeout: flags.stall_timeout.unwrap_or(settings.stall_timeout),
                repeat_limit: flags.repeat_limit.unwrap_or(settings.repeat_limit),
                tool_repeat_limit: flags.tool_repeat_limit.unwrap_or(settings.tool_repeat_limit),
            },
        }
    }

    pub(crate) fn conventions(&self) -> Conventions {
        let project_dir = match &self.job {
            LoadedJob::Workflow { args: Some(args), .. } => {
                args["projectDir"].as_str().map(Into::into)
            }
            LoadedJob::Workflow { .. } | LoadedJob::Task { .. } | LoadedJob::Mission(_) => None,
        };
        Conventions { project_dir, read_scope_binds: self.choices.sandbox }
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
                let parts = [router.prompt().unwrap_or_default(), prompt]
                    .into_iter()
                    .filter(|part| !part.trim().is_empty());
                let prompt = parts.collect::<Vec<_>>().join("\n\n");
                if prompt.is_empty() {
                    return Err(Fault::new(FaultKind::Usage, "the prompt is empty").hint(
                        "say what to do: muleteer task \"PROMPT\", or `-` to read it from stdin",
                    ));
                }
                let step = StepSpec {
                    prompt,
                    label: Some(program.clone()),
                    contract: (!checks.is_empty()).then(|| json!({"checks": checks})),
                    ..role.map(|role| self.staffing(router).direct(role)).unwrap_or_default()
                };
                Ok(Box::new(Task(match self.choices.child {
                    Some(child) => child.adopt(step),
                    None => step,
                })))
            }
            LoadedJob::Mission(commission) => {
                let mut mission = Mission::default();
                commission.news_for(&mission).iter().for_each(|fact| mission.apply(fact));
                Ok(self.director(router, mission, ""))
            }
        }
    }

    /// The source that takes `mission`, of the run called `run`, on from where it stands.
    pub(crate) fn director(&self, router: &Router, mission: Mission, run: &str) -> Box<dyn Source> {
        Box::new(Director::new(mission, run, self.staffing(router)))
    }

    fn staffing(&self, router: &Router) -> Staffing {
        let groups = self.settings.groups.iter().filter(|(_, group)| !group.routes.is_empty());
        Staffing {
            groups: groups.map(|(name, _)| name.clone()).collect(),
            max_turns: self.settings.limits.max_turns,
            prompt: router.prompt().map(str::to_owned),
        }
    }

    /// The executor for steps that work in `place`: the project, the run's worktree or a scratch copy.
    pub(crate) fn executor(&self, place: &Place, supplies: Arc<Supplies>) -> Local {
        Local::new(self.runners(), self.machine(place), supplies)
    }

    /// What the tools of steps in `place` share. It has read and started nothing yet.
    pub(crate) fn supplies(&self, place: &Place) -> Supplies {
        let App { folders, environment, .. } = &self.app;
        let in_home = |folder| folders.home.as_ref().map(|home| home.join(folder));
        let pi = environment.path("PI_CODING_AGENT_DIR").map(Into::into).or(in_home(".pi/agent"));
        let user_skills = pi.into_iter().chain(in_home(".agents")).map(|dir| dir.join("skills"));
        let script = match &self.job {
            LoadedJob::Workflow { workflow, .. } => Some(workflow.path.as_path()),
            LoadedJob::Task { .. } | LoadedJob::Mission(_) => None,
        };
        let mut supplies = Supplies::new(
            Extensions::new(self.library.clone(), script, user_skills.collect()),
            self.services.clone(),
            &place.root,
            &shell_environment(&self.catalog, &self.app).into(),
        );
        let groups = self.settings.groups.iter();
        supplies.groups = groups.map(|(name, group)| (name.clone(), group.routes.len())).collect();
        supplies
    }

    /// What is kept out of the journal.
    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::new(self.secret_values())
    }

    /// Runs the key command of `model`, so that its key is among them. A failure is its runner's to report.
    #[cfg(feature = "fleet")]
    pub(crate) fn fetch_key(&self, model: &str) {
        let _ = self.catalog.model(model);
    }

    fn secret_values(&self) -> Arc<[SecretString]> {
        let granted = self.grantable().into_iter().filter(|&(.., is_secret)| is_secret);
        let granted = granted.map(|(_, value, _)| value.to_string_lossy().as_ref().into());
        self.catalog
            .secrets()
            .into_iter()
            .chain(granted)
            .chain(self.services.secrets.clone())
            .collect()
    }

    fn grantable(&self) -> Vec<(OsString, OsString, bool)> {
        self.catalog.grantable(&self.policy.variables().collect::<BTreeSet<_>>())
    }

    pub(crate) fn machine(&self, place: &Place) -> Machine {
        let App { folders, environment, place: project, .. } = &self.app;
        let mut protected =
            vec![folders.config.clone(), folders.data.clone(), project.root.join(".muleteer")];
        protected.extend((place != project).then(|| project.root.clone()));
        let mut private = vec![folders.config.clone(), folders.data.clone()];
        private.extend(folders.claude.iter().map(|claude| claude.join(".credentials.json")));
        private.extend(environment.path("PI_CODING_AGENT_DIR").map(|pi| pi.join("auth.json")));
        Machine {
            sandbox: self.sandbox.clone(),
            environment: shell_environment(&self.catalog, &self.app).into(),
            grantable: self.grantable().into_iter().map(|(name, value, _)| (name, value)).collect(),
            secrets: self.secret_values(),
            private,
            temp: vec![folders.temp.clone(), "/tmp".into()],
            protected,
            // Only a scratch copy has a repository of its own.
            worktrees: if place == project || place.root.join(".git").is_file() {
                folders.worktrees.clone()
            } else {
                place.root.join(".git/muleteer-worktrees")
            },
            home: folders.home.clone(),
            claude: folders.claude.clone(),
        }
    }

    pub(crate) fn runners(&self) -> Registry {
        Registry::new(
            self.catalog.clone(),
            &self.settings,
            &self.app.environment,
            &self.app.folders,
        )
    }
}

fn shell_environment(catalog: &Catalog, app: &App) -> Vec<(OsString, OsString)> {
    environment::allowed(catalog.shell_environment(&app.environment))
}

/// How many steps may run at once, and a notice if that is fewer than were asked for.
fn concurrency(choices: &Choices, settings: &Settings) -> (usize, Option<String>) {
    crate::open_files::room_for(choices.limits.concurrency.unwrap_or(settings.limits.concurrency))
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
