//! Route choice, from settings files and variables to decisions.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod chain;
mod groups;
mod health;
mod names;

use std::sync::Arc;

use muleteer_config::{Catalog, Environment, Folders, Settings};
use muleteer_core::{Fault, StepSpec};
use muleteer_routing::{Decision, Overrides, Router, RoutingContext};

/// This provider comes last in the file, so that the lines of a test's own settings count from 1.
const ACME: &str = "
[providers.acme]
api = 'openai-completions'
base_url = 'https://acme.example'
models = { plain = { reasoning = false }, deep = { thinking_levels = ['low', 'high'] } }
";

/// A run of the program `review`.
#[derive(Clone, Default)]
struct Run {
    settings: String,
    variables: Vec<(&'static str, &'static str)>,
    flags: Overrides,
    name: String,
    simulated: bool,
}

impl Run {
    fn on_acme(settings: &str) -> Self {
        Self { settings: format!("{settings}{ACME}"), ..Self::default() }
    }

    fn variable(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    fn flags(self, flags: Overrides) -> Self {
        Self { flags, ..self }
    }

    fn model(self, model: &str) -> Self {
        self.flags(Overrides { model: Some(model.into()), ..Overrides::default() })
    }

    fn router(&self) -> Result<Router, Fault> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), &self.settings).unwrap();
        let variables = self.variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let environment: Environment =
            variables.chain([("MULETEER_HOME".into(), home.path().into())]).collect();
        let folders = Folders::locate(&environment)?;
        let settings = Settings::load(&folders, home.path(), false)?;
        let catalog = Catalog::new(&settings, &environment, &folders)?;
        let catalog =
            if self.simulated { catalog.simulated("http://127.0.0.1:9") } else { catalog };
        let context = RoutingContext {
            program: "review".into(),
            run: self.name.clone(),
            overrides: self.flags.clone(),
            runners: vec!["builtin".into(), "other".into()],
        };
        Router::new(Arc::new(settings), Arc::new(catalog), &environment, context)
    }

    fn decide(&self, step: &StepSpec) -> Decision {
        self.router().unwrap().decide(step).unwrap()
    }

    /// The first usable route.
    fn route(&self, step: &StepSpec) -> String {
        self.decide(step).order(0, || 0.0)[0].route.to_string()
    }

    /// Why the run cannot start: the message from its line number on, and the hint.
    fn refusal(&self) -> String {
        let fault = self.router().and_then(|router| router.preflight()).unwrap_err();
        format!(
            "{} | {}",
            fault.message.rsplit("config.toml:").next().unwrap(),
            fault.hint.unwrap()
        )
    }
}

fn any_step() -> StepSpec {
    StepSpec::default()
}

fn asking(model: &str) -> StepSpec {
    StepSpec { model: Some(model.into()), ..any_step() }
}
