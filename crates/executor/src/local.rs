//! Sets an attempt up, lets it run, and clears up after it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use muleteer_contract::{Attempt, Bases, Executor, Reroot, Schema};
use muleteer_core::{
    AttemptEvent, Changes, Conversation, Fault, FaultKind, Host, Message, Outcome, Parent, Place,
    Policy, Route, Secrets, StepSpec,
};
use muleteer_gate::Gate;
use muleteer_runners::Registry;
use muleteer_tools::{ToolResources, Toolbox, ToolboxSetup};
use muleteer_workspace::Git;
use muleteer_workspace::snapshots::{Tracker, Trees};
use serde_json::Value;

use crate::command::{self, CommandOutcome, Unattended};
use crate::dependencies::Dependencies;
use crate::examiner::{self, Examiner};
use crate::gates::Gates;
use crate::instructions::Instructions;
use crate::redaction::RedactingHost;
use crate::site::CheckContext;
use crate::worktree::StepWorktree;
use crate::{Machine, supervision, system_prompt, watchdog};

/// The executor that works in this process.
pub struct LocalExecutor {
    runners: Registry,
    machine: Machine,
    supplies: Arc<ToolResources>,
    git: Git,
    /// Absent where changes are of no interest.
    trees: Option<Arc<Trees>>,
    gates: Gates,
    dependencies: Dependencies,
    /// Read once, so that every step shares one prompt cache.
    instructions: Mutex<HashMap<PathBuf, Arc<Instructions>>>,
}

#[async_trait]
impl Executor for LocalExecutor {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        let mut history = std::mem::take(&mut attempt.state.history);
        let mut changes = Changes::default();
        let secrets = Secrets::new(self.machine.secrets.clone());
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
    /// An executor that finds its runners in `runners`.
    pub fn new(runners: Registry, machine: Machine, supplies: Arc<ToolResources>) -> Self {
        let git = Git::new(machine.environment.clone());
        Self {
            runners,
            dependencies: Dependencies::new(git.clone()),
            trees: None,
            git,
            machine,
            supplies,
            gates: Gates::default(),
            instructions: Mutex::default(),
        }
    }

    /// The same executor, which takes snapshots around what its attempts change.
    #[must_use]
    pub fn with_snapshots(self, trees: Arc<Trees>) -> Self {
        Self { trees: Some(trees), ..self }
    }

    /// Runs `command` in `place` for no step, for at most `seconds`, or until `cancel` returns.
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
        let nobody = Route { runner: String::new(), model: String::new(), thinking: None };
        let gate = Gate::under(policy.clone(), self.machine.scope(place))?;
        let mut cancel = std::pin::pin!(cancel);
        let lease = self.dependencies.for_check(&self.machine, place, &gate, &mut cancel).await?;
        let tools = Toolbox::new(ToolboxSetup {
            cwd: place.cwd.clone(),
            environment: lease.environment(&self.machine, &gate),
            gate,
            sandbox: self.machine.sandbox.clone(),
            step: Arc::new(Parent { spec: Arc::default(), route: nobody, place: place.clone() }),
            supplies: self.supplies.clone(),
            schema: None,
            secrets: self.machine.secrets.clone(),
            tracker: Arc::default(),
            host: Arc::new(Unattended),
        });
        let ran = tokio::select! {
            biased;
            () = cancel => Err(cancelled()),
            ran = command::run(&tools, command, seconds) => Ok(lease.judge(ran)),
        };
        tools.close().await;
        ran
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
        let spec = attempt.spec.unparsed();
        let runner = self.runners.find(&attempt.route.runner)?;
        let schema = spec.schema.as_ref().map(Schema::compile).transpose()?;
        let instructions = self.instructions(&attempt.place, host.as_ref()).await;
        let gate = self.gates.get(&self.machine, attempt, place)?;
        self.machine.sandbox.satisfies(gate.policy())?;
        let contract = attempt.spec.contract();
        let narrowed =
            contract.map_or_else(|| spec.clone(), |contract| examiner::narrowed(spec, contract));
        self.equip(&narrowed, gate.policy(), host.as_ref()).await?;
        let lease = (self.dependencies)
            .for_step(&self.machine, spec, contract, place, &gate, host.as_ref())
            .await?;
        let bases = || Bases::of(place, &attempt.conventions);
        let bounds = (contract.or(attempt.spec.parent_contract()))
            .map(|contract| examiner::bounds(contract, &bases(), attempt, &gate));
        let tracker = Arc::new(self.trees.as_ref().map_or_else(Tracker::default, |trees| {
            let declared = contract.iter().flat_map(|it| examiner::declared(it, &bases()));
            trees.track(&place.root, &attempt.step, declared.collect(), host.clone())
        }));
        let toolbox = |gate: Gate, spec, schema| {
            Toolbox::new(ToolboxSetup {
                cwd: place.cwd.clone(),
                environment: lease.environment(&self.machine, &gate),
                gate,
                sandbox: self.machine.sandbox.clone(),
                step: Arc::new(Parent { spec, route: attempt.route.clone(), place: place.clone() }),
                supplies: self.supplies.clone(),
                schema,
                secrets: self.machine.secrets.clone(),
                tracker: tracker.clone(),
                host: host.clone(),
            })
        };
        let examiner = contract.map(|contract| {
            let [from, to] =
                [&attempt.place, place].map(|it| it.root.to_string_lossy().into_owned());
            let site = CheckContext {
                bases: bases(),
                reroot: Reroot { from, to },
                gate: gate.clone(),
                tools: toolbox(gate.clone(), Arc::default(), None),
                tracker: tracker.clone(),
                host: host.clone(),
                written: Mutex::default(),
            };
            Box::new(Examiner { attempt, contract, site })
        });
        let toolbox =
            toolbox(bounds.into_iter().fold(gate, Gate::within), narrowed, schema.clone());
        toolbox.carry_over(attempt.state.progress.tool_calls);
        toolbox.recall(&attempt.state.seen);
        // A fleet delivers an attempt again with a longer history, unknown to the engine.
        history.iter().for_each(|message| toolbox.recall(&message.seen()));
        Message::open_calls(history).iter().for_each(|call| toolbox.clear_up_after(call));
        let mut conversation = Conversation {
            route: attempt.route.clone(),
            cwd: place.cwd.clone(),
            system: system_prompt::compose(
                spec,
                place,
                &attempt.place,
                &instructions.text,
                toolbox.guidance(),
            ),
            messages: std::mem::take(history),
            progress: attempt.state.progress.clone(),
            max_turns: spec
                .agent
                .as_ref()
                .and_then(|agent| agent.max_turns)
                .unwrap_or(attempt.max_turns),
        };

        conversation.system.extend(examiner.as_ref().and_then(|examiner| examiner.briefing()));

        let (schema, examiner, host) = (schema.as_deref(), examiner.as_deref(), host.as_ref());
        let job = supervision::Job { attempt, schema, examiner, runner, tools: &toolbox, host };
        let result = tokio::select! {
            biased;
            () = host.cancelled() => Err(cancelled()),
            result = job.see_through(&mut conversation) => result,
            fault = watchdog::timeout(attempt.watchdogs) => Err(fault),
        };

        toolbox.close().await;
        if let Some(examiner) = examiner {
            examiner.site.tools.close().await;
        }
        match tracker.finish().await {
            Ok(found) => *changes = found,
            // The answer is paid for, and each call's changes are in the journal already.
            Err(fault) => drop(host.emit(AttemptEvent::Notice(fault.message)).await),
        }
        if let Some(examiner) = examiner {
            examiner.report_trespass(&changes.files).await;
        }
        *history = conversation.messages;
        result
    }

    /// Starts the servers that a step needs, and says what it will have to do without.
    async fn equip(&self, spec: &StepSpec, policy: &Policy, host: &dyn Host) -> Result<(), Fault> {
        tokio::select! {
            biased;
            () = self.supplies.prepare(spec, policy) => {}
            () = host.cancelled() => return Err(cancelled()),
        }
        for warning in self.supplies.warnings(spec, policy) {
            host.emit(AttemptEvent::Notice(warning.text)).await;
        }
        Ok(())
    }

    /// The project's instructions. The first step to need them reports what was wrong with them.
    async fn instructions(&self, project: &Place, host: &dyn Host) -> Arc<Instructions> {
        let mut notices = Vec::new();
        let instructions = {
            let mut loaded = self.instructions.lock().unwrap_or_else(PoisonError::into_inner);
            let load = || {
                let found = Instructions::load(
                    project,
                    self.machine.claude.as_deref(),
                    self.machine.home.as_deref(),
                );
                notices.clone_from(&found.notices);
                Arc::new(found)
            };
            loaded.entry(project.cwd.clone()).or_insert_with(load).clone()
        };
        for notice in notices {
            host.emit(AttemptEvent::Notice(notice)).await;
        }
        instructions
    }
}

pub(crate) fn cancelled() -> Fault {
    Fault::new(FaultKind::Cancelled, "the run ended before this step did")
}
