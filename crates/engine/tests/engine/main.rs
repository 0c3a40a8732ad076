//! The engine on a real journal, with made-up sources and executors.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod children;
mod resume;
mod sources;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_config::{Catalog, Environment, Folders, Settings};
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{Changes, Event, Host, Outcome, Place, Reply, Source, StepSpec};
use muleteer_engine::{Engine, Limits, Saved};
use muleteer_journal::{Journal, NewRun, RunView};
use muleteer_routing::health::Health;
use muleteer_routing::{Router, RoutingContext};
use serde_json::Value;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

const SETTINGS: &str = "
[providers]
wide = { api = 'openai-completions', base_url = 'https://wide.example' }
narrow = { api = 'openai-completions', base_url = 'https://narrow.example', concurrency = 1 }

[programs.default]
model = 'wide/m'
";

/// Only a deadlock waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

/// One run, and its journal.
struct Bed {
    home: TempDir,
    router: Router,
    limits: Limits,
}

/// An executor made from a function.
struct Agent<F>(F);

#[async_trait]
impl<F, Work> Executor for Agent<F>
where
    F: Fn(Attempt, Arc<dyn Host>) -> Work + Send + Sync,
    Work: Future<Output = Reply> + Send,
{
    async fn attempt(&self, attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let result = self.0(attempt, host).await;
        Outcome { result, history: Vec::new(), changes: Changes::default() }
    }
}

impl Bed {
    fn new(concurrency: usize) -> Self {
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("config.toml"), SETTINGS).unwrap();
        let environment: Environment =
            [("MULETEER_HOME".into(), home.path().into())].into_iter().collect();
        let folders = Folders::locate(&environment).unwrap();
        let settings = Settings::load(&folders, home.path(), false).unwrap();
        let catalog = Catalog::new(&settings, &environment, &folders).unwrap();
        let context =
            RoutingContext { runners: vec!["builtin".into()], ..RoutingContext::default() };
        let router = Router::new(settings.into(), catalog.into(), &environment, context).unwrap();
        let limits = Limits {
            concurrency,
            retries: 0,
            max_turns: 1,
            max_steps: usize::MAX,
            max_output_tokens: None,
            max_cost: None,
            wait_for_quota: false,
            keep_going: false,
            watchdogs: Default::default(),
        };
        Self { home, router, limits }
    }

    /// Runs a pass to its end.
    fn pass(&self, source: impl Source, executor: impl Executor + 'static) -> RunView {
        self.pass_until(source, executor, usize::MAX)
    }

    /// Runs a pass, and drops it with all its attempts, as a crash would, after so many `events`.
    fn pass_until(
        &self,
        source: impl Source,
        executor: impl Executor + 'static,
        mut events: usize,
    ) -> RunView {
        let project = self.home.path();
        let run = NewRun {
            project,
            name: Some("r1"),
            program: "test",
            simulated: false,
            fresh: false,
            launch: Value::Null,
        };
        let mut journal = Journal::open(project).unwrap().claim(&run).unwrap();
        let mut saved = Saved::default();
        journal.replay(|record| saved.apply(&record.event)).unwrap();
        let engine = Engine {
            chores: None,
            conventions: Default::default(),
            range: Default::default(),
            source: Box::new(source),
            router: &self.router,
            health: Health::default(),
            executor: Arc::new(executor),
            place: Place { root: project.into(), cwd: project.into() },
            policy: Arc::default(),
            limits: self.limits.clone(),
            saved,
            notices: Vec::new(),
        };

        let (mut view, crash, interrupt) =
            (RunView::default(), CancellationToken::new(), CancellationToken::new());
        let pass = engine.drive(&mut journal, &interrupt, |record| {
            view.apply(&record);
            events -= usize::from(events > 0 && !matches!(record.event, Event::StepAsked { .. }));
            if events == 0 {
                crash.cancel();
            }
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let ended = runtime.block_on(async {
            tokio::time::timeout(PATIENCE, crash.run_until_cancelled(pass)).await
        });
        ended.unwrap().transpose().unwrap();
        view
    }
}

fn step(prompt: &str, model: &str) -> StepSpec {
    StepSpec { prompt: prompt.into(), model: Some(model.into()), ..StepSpec::default() }
}
