//! `worker`: this machine's settings, keys and sandbox, at the service of other machines' runs.

use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{Fault, Host, Outcome, Place, Policy};
use muleteer_executor::LocalExecutor;
use muleteer_fleet::{ExecutorFactory, ExecutorRequest, Remote, Worker, WorkerExecutor};
use muleteer_sandbox::Sandbox;
use muleteer_tools::ToolResources;
use muleteer_workspace::cannot;
use muleteer_workspace::snapshots::{History, Trees};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::WorkerConfig;
use crate::{App, Choices};

struct Outfit {
    /// The worker's settings are its own: no project that it is sent is trusted.
    app: App,
    /// Its ceiling.
    choices: Choices,
    /// Shared, because finding its level starts processes.
    sandbox: Arc<Sandbox>,
}

/// An executor whose MCP servers end with its one attempt.
struct Once {
    local: LocalExecutor,
    supplies: Arc<ToolResources>,
    /// Holds the snapshots from which the attempt's changes are told.
    _store: TempDir,
}

impl App {
    /// Serves a fleet's steps until `drain` is cancelled, and then finishes those in hand.
    pub async fn work(
        &self,
        shift: WorkerConfig,
        drain: &CancellationToken,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<(), Fault> {
        self.reserve_for_the_user("start a worker")?;
        let WorkerConfig { address, remote, queue, slots, policy, grants } = shift;
        let choices = Choices { policy, grants, ..Choices::default() };
        let app = Self { trust_once: false, ..self.clone() };
        let assembly = app.assemble_for_gate(choices.clone())?;
        assembly.sandbox.satisfies(&assembly.policy)?;
        let git = self.transport();
        let remote = match remote {
            Some(name) => Some(Remote::find(&git, &self.place.cwd, &name).await?),
            None => None,
        };
        let worker = Worker {
            server: self.queue_at(&address, &queue),
            remote,
            slots,
            folder: self.folders.worktrees.join("fleet"),
            git,
            filter: assembly.secret_filter()?,
            executors: Arc::new(Outfit { app, choices, sandbox: assembly.sandbox }),
            log: Arc::new(log),
        };
        worker.serve(drain).await
    }
}

impl ExecutorFactory for Outfit {
    fn executor(
        &self,
        ExecutorRequest { place, route, skills, protected }: ExecutorRequest,
    ) -> Result<WorkerExecutor, Fault> {
        let app = App { place: Place { cwd: place.root.clone(), ..place }, ..self.app.clone() };
        let mut assembly = app.assemble_for_gate(self.choices.clone())?;
        assembly.sandbox = self.sandbox.clone();
        assembly.fetch_key(&route.model);
        let mut supplies = assembly.supplies(&app.place);
        supplies.skills = skills;
        let supplies = Arc::new(supplies);
        let mut machine = assembly.machine(&app.place);
        let store = tempfile::tempdir_in(&protected).map_err(cannot("write in", &protected))?;
        let snapshots = assembly.snapshots_in(store.path().join("snapshots"))?;
        let trees = Trees::new(snapshots, "leg".to_owned(), &History::new(&app.place.root));
        machine.protected.push(protected);
        // The project is on another machine, so there is nothing to copy.
        machine.dependencies.iter_mut().for_each(|source| source.project = None);
        let local =
            LocalExecutor::new(assembly.runners(), machine, supplies.clone()).with_snapshots(trees);
        let max_policy = Policy::clone(&assembly.policy);
        Ok(WorkerExecutor {
            executor: Box::new(Once { local, supplies, _store: store }),
            max_policy,
        })
    }
}

#[async_trait]
impl Executor for Once {
    async fn attempt(&self, attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let outcome = self.local.attempt(attempt, host).await;
        self.supplies.close().await;
        outcome
    }
}
