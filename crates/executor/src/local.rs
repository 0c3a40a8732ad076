//! Sets an attempt up, lets it run, and cleans up after it.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::{Attempt, Bases, Executor, Schema};
use muleteer_core::{
    AttemptEvent, Changes, Conversation, Fault, Host, Message, Outcome, Parent, Place, Policy,
    Route, Secrets, StepSpec,
};
use muleteer_gate::Gate;
use muleteer_os::blocking;
use muleteer_runners::Registry;
use muleteer_tools::{ToolResources, Toolbox, ToolboxSetup};
use muleteer_workspace::Git;
use muleteer_workspace::snapshots::{Tracker, Trees};
use serde_json::Value;

use crate::attempt_loop::AttemptLoop;
use crate::command::{self, CommandOutcome, NullHost};
use crate::dependencies::{Dependencies, Lease, Purpose};
use crate::gated_io::GatedIo;
use crate::gates::Gates;
use crate::inspector::Inspector;
use crate::instructions::InstructionCache;
use crate::redaction::RedactingHost;
use crate::worktree::StepWorktree;
use crate::{Machine, bounds, system_prompt, watchdog};

/// The executor that works in this process.
pub struct LocalExecutor {
    runners: Registry,
    machine: Machine,
    resources: Arc<ToolResources>,
    git: Git,
    /// Absent if no snapshots are taken.
    trees: Option<Arc<Trees>>,
    gates: Gates,
    dependencies: Dependencies,
    instructions: InstructionCache,
}

/// An attempt that is ready for its runner. No process of its own has started yet.
struct Prepared<'a> {
    system_prompt: String,
    schema: Option<Arc<Schema>>,
    tools: Toolbox,
    /// Present if the step has a contract.
    inspector: Option<Box<Inspector<'a>>>,
    tracker: Arc<Tracker>,
    _dependencies: Lease,
}

#[async_trait]
impl Executor for LocalExecutor {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let mut history = std::mem::take(&mut attempt.state.history);
        let mut changes = Changes::default();
        let secrets = self.secrets();
        let host: Arc<dyn Host> = Arc::new(RedactingHost { host, secrets: secrets.clone() });
        let mut result = if attempt.spec.worktree {
            // Boxed, so that the many steps with no worktree do not carry room for one.
            Box::pin(self.work_in_worktree(&attempt, &mut history, &mut changes, &host)).await
        } else {
            let place = attempt.spec.parent.as_ref().map_or(&attempt.place, |parent| &parent.place);
            self.work(&attempt, place, &mut history, &mut changes, &host).await
        };
        match &mut result {
            Ok(answer) => secrets.scrub_json(answer),
            Err(fault) => secrets.scrub(&mut fault.message),
        }
        Outcome { result, history, changes }
    }
}

impl LocalExecutor {
    pub fn new(runners: Registry, machine: Machine, resources: Arc<ToolResources>) -> Self {
        let git = Git::new(machine.environment.clone());
        Self {
            runners,
            dependencies: Dependencies::new(git.clone()),
            trees: None,
            git,
            machine,
            resources,
            gates: Gates::default(),
            instructions: InstructionCache::default(),
        }
    }

    /// Makes the executor take snapshots around what its attempts change.
    #[must_use]
    pub fn with_snapshots(self, trees: Arc<Trees>) -> Self {
        Self { trees: Some(trees), ..self }
    }

    /// Runs `command` in `place` outside any step, for at most `seconds`, or until `cancel` returns.
    ///
    /// No process that it started is alive when it returns.
    pub async fn check(
        &self,
        place: &Place,
        policy: &Arc<Policy>,
        command: &str,
        seconds: Option<u64>,
        cancel: impl Future<Output = ()>,
    ) -> Result<CommandOutcome, Fault> {
        let mut cancel = pin!(cancel);
        let (policy, scope) = (policy.clone(), self.machine.scope(place));
        let gate = blocking(move || Gate::under(policy, scope)).await?;
        let lease = self.dependencies.install(&self.machine, place, &gate, Purpose::Check);
        let lease = unless_cancelled(&mut cancel, lease).await?;
        let route = Route { runner: String::new(), model: String::new(), thinking: None };
        let step = Parent { spec: Arc::default(), route, place: place.clone() };
        let setup = self.toolbox_setup(step, gate, &lease, Arc::default(), Arc::new(NullHost));
        let tools = Toolbox::open(setup).await;
        let run = async { Ok(lease.qualify(command::run(&tools, command, seconds).await)) };
        let outcome = unless_cancelled(cancel, run).await;
        tools.close().await;
        outcome
    }

    async fn work_in_worktree(
        &self,
        attempt: &Attempt,
        history: &mut Vec<Message>,
        changes: &mut Changes,
        host: &Arc<dyn Host>,
    ) -> Result<Value, Fault> {
        let tree =
            StepWorktree::enter(&self.git, &self.machine.worktrees, attempt, &**host).await?;
        let mut result = self.work(attempt, tree.place(), history, changes, host).await;
        tree.leave(attempt, &mut result, changes, &**host).await;
        result
    }

    async fn work(
        &self,
        attempt: &Attempt,
        place: &Place,
        history: &mut Vec<Message>,
        changes: &mut Changes,
        host: &Arc<dyn Host>,
    ) -> Result<Value, Fault> {
        let runner = self.runners.find(&attempt.route.runner)?;
        // Boxed, so that a thousand running attempts do not keep room for their set-up.
        let prepare = Box::pin(self.prepare(attempt, place, history, host));
        let Prepared { system_prompt, schema, tools, inspector, tracker, _dependencies } =
            unless_cancelled(host.cancelled(), prepare).await?;
        let own_limit = attempt.spec.agent.as_ref().and_then(|agent| agent.max_turns);
        let mut conversation = Conversation {
            route: attempt.route.clone(),
            cwd: place.cwd.clone(),
            system: system_prompt,
            messages: std::mem::take(history),
            progress: attempt.state.progress.clone(),
            max_turns: own_limit.unwrap_or(attempt.max_turns),
        };

        let (schema, inspector, host) = (schema.as_deref(), inspector.as_deref(), host.as_ref());
        let attempt_loop = AttemptLoop { attempt, schema, inspector, runner, tools: &tools, host };
        let result = tokio::select! {
            biased;
            () = host.cancelled() => Err(Fault::attempt_cancelled()),
            result = attempt_loop.run(&mut conversation) => result,
            fault = watchdog::timeout(attempt.watchdogs) => Err(fault),
        };

        tools.close().await;
        if let Some(inspector) = inspector {
            inspector.io.close().await;
        }
        match tracker.finish().await {
            Ok(found) => *changes = found,
            // The answer is paid for, and each call's changes are in the journal already.
            Err(fault) => drop(host.emit(AttemptEvent::Notice(fault.message)).await),
        }
        if let Some(inspector) = inspector {
            inspector.report_unowned(&changes.files).await;
        }
        *history = conversation.messages;
        result
    }

    async fn prepare<'a>(
        &self,
        attempt: &'a Attempt,
        place: &Place,
        history: &[Message],
        host: &Arc<dyn Host>,
    ) -> Result<Prepared<'a>, Fault> {
        let Attempt { spec, place: project, .. } = attempt;
        let schema = spec.schema.as_ref().map(Schema::compile).transpose()?;
        let instructions = self.instructions.get(&self.machine, project, &**host).await;
        let gate = self.gates.get(&self.machine, attempt, place).await?;
        let contract = spec.contract();
        let narrowed_spec = bounds::narrow_tools(spec.unparsed(), contract);
        self.start_servers(&narrowed_spec, gate.policy(), &**host).await;
        let lease = (self.dependencies)
            .for_step(&self.machine, spec, contract, place, &gate, &**host)
            .await?;

        let bases = Bases::of(place, &attempt.conventions);
        let (mut narrowed_gate, mut declared) = (gate.clone(), Vec::new());
        if let Some(binding) = contract.or(spec.parent_contract()).cloned() {
            let (is_own, bases) = (contract.is_some(), bases.clone());
            let conventions = attempt.conventions.clone();
            (narrowed_gate, declared) = blocking(move || {
                let declared = is_own.then(|| bounds::declared_paths(&binding, &bases));
                let gate = bounds::narrow_gate(narrowed_gate, &binding, &bases, &conventions);
                (gate, declared.unwrap_or_default())
            })
            .await;
        }
        let tracker = Arc::new(self.trees.as_ref().map_or_else(Tracker::default, |trees| {
            trees.track(&place.root, &attempt.step, declared, host.clone())
        }));

        let setup = |spec, gate| {
            let step = Parent { spec, route: attempt.route.clone(), place: place.clone() };
            self.toolbox_setup(step, gate, &lease, tracker.clone(), host.clone())
        };
        let mut inspector = None;
        if let Some(contract) = contract {
            let io = GatedIo::open(setup(Arc::default(), gate), bases, &project.root).await;
            inspector = Some(Box::new(Inspector { attempt, contract, io }));
        }
        let setup = ToolboxSetup { schema: schema.clone(), ..setup(narrowed_spec, narrowed_gate) };
        let tools = Toolbox::open(setup).await;
        tools.resume(attempt.state.progress.tool_calls, &attempt.state.seen, history).await;

        let mut system_prompt =
            system_prompt::compose(spec, place, project, &instructions, tools.guidance());
        system_prompt.extend(inspector.as_ref().and_then(|inspector| inspector.briefing()));
        Ok(Prepared { system_prompt, schema, tools, inspector, tracker, _dependencies: lease })
    }

    /// Starts the MCP servers that a step needs, and reports what it will have to do without.
    async fn start_servers(&self, spec: &StepSpec, policy: &Policy, host: &dyn Host) {
        self.resources.prepare(spec, policy).await;
        for warning in self.resources.warnings(spec, policy) {
            host.emit(AttemptEvent::Notice(warning.text)).await;
        }
    }

    fn toolbox_setup(
        &self,
        step: Parent,
        gate: Gate,
        lease: &Lease,
        tracker: Arc<Tracker>,
        host: Arc<dyn Host>,
    ) -> ToolboxSetup {
        ToolboxSetup {
            cwd: step.place.cwd.clone(),
            environment: lease.environment(&self.machine, &gate),
            gate,
            sandbox: self.machine.sandbox.clone(),
            step: Arc::new(step),
            resources: self.resources.clone(),
            schema: None,
            secrets: self.secrets(),
            tracker,
            host,
        }
    }

    fn secrets(&self) -> Secrets {
        Secrets::new(self.machine.secrets.clone())
    }
}

async fn unless_cancelled<T>(
    cancel: impl Future<Output = ()>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    tokio::select! {
        biased;
        () = cancel => Err(Fault::attempt_cancelled()),
        result = work => result,
    }
}
