//! Puts the parts of a run together from a launch and the settings. It writes nothing.

mod job;
mod machine;
mod secret_filter;

use std::sync::Arc;

use muleteer_config::{Catalog, Library, Services, Settings};
use muleteer_core::{Conventions, Fault, Policy, Watchdogs};
use muleteer_engine::Limits;
use muleteer_routing::{Router, RoutingContext};
use muleteer_runners::Registry;
use muleteer_sandbox::Sandbox;

pub(crate) use self::job::LoadedJob;
use self::machine::shell_environment;
use crate::pi_runner::Inputs;
use crate::run::gate::policies::{self, Resolved};
use crate::{App, Choices, Launch, admin};

/// A launch whose settings and script have been read and found sound.
pub(crate) struct Assembly {
    pub(crate) app: App,
    pub(crate) job: LoadedJob,
    pub(crate) policy: Arc<Policy>,
    pub(crate) sandbox: Arc<Sandbox>,
    /// What the user should hear at the start.
    pub(crate) notices: Vec<String>,
    pub(crate) choices: Choices,
    pub(crate) settings: Arc<Settings>,
    pub(crate) catalog: Arc<Catalog>,
    services: Services,
    pub(crate) library: Library,
}

impl Assembly {
    /// With a `gateway`, that serves every model.
    pub(crate) fn load(app: &App, launch: &Launch, gateway: Option<&str>) -> Result<Self, Fault> {
        let app = App { place: crate::locate(&launch.cwd)?, ..app.clone() };
        let Inputs { app, mut settings, mut choices, notices: remarks } =
            Inputs::load(app, &launch.choices)?;
        if let Some(rig) = &app.rig {
            rig.hasten(&mut settings.limits, &mut choices.limits);
        }
        let settings = Arc::new(settings);
        let catalog = admin::settings::catalog(&app, &settings)?
            .keys_elsewhere(choices.operation.fleet.server().is_some());
        let catalog =
            Arc::new(if let Some(url) = gateway { catalog.simulated(url) } else { catalog });
        let services = Services::load(&settings, &app.environment, &app.place.root)?;
        let library = Library::new(&app.place, app.folders.claude.clone())
            .with_plugins(&launch.choices.plugin_dirs)?;
        let job = LoadedJob::load(&launch.job, &library, &settings, &choices)?;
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
        Ok(Self {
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
        })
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
        let context = RoutingContext {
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

    pub(crate) fn runners(&self) -> Registry {
        Registry::new(
            self.catalog.clone(),
            &self.settings,
            &self.app.environment,
            &self.app.folders,
        )
    }
}

/// How many steps may run at once, and a notice if that is fewer than were asked for.
fn concurrency(choices: &Choices, settings: &Settings) -> (usize, Option<String>) {
    crate::run::open_files::room_for(
        choices.limits.concurrency.unwrap_or(settings.limits.concurrency),
    )
}
