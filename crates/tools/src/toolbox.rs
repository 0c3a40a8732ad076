//! The one point that every tool call passes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use muleteer_contract::{DELIVERY_TOOL, Schema};
use muleteer_core::text::headline;
use muleteer_core::{
    AttemptEvent, Fault, FaultKind, FileVersions, Host, Message, Parent, Part, Secrets, ToolCall,
    ToolOutput, ToolSpec, Tools,
};
use muleteer_gate::{Action, Denial, Effect, Gate};
use muleteer_os::blocking;
use muleteer_sandbox::{Level, Placeholders, Sandbox};
use muleteer_workspace::snapshots::{Call, Tracker};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;

use crate::admission::{Callee, Rejection};
use crate::arguments::Arguments;
use crate::bash::Shell;
use crate::context::{Caller, ToolContext};
use crate::disk::FileVersion;
use crate::mcp::RemoteTool;
use crate::offer::ToolOffer;
use crate::seen::SeenFiles;
use crate::tool::{Invocation, Result, Tool};
use crate::{ToolResources, catalog};

/// What one attempt's tools need.
pub struct ToolboxSetup {
    /// Where relative paths start and commands run. It must be canonical.
    pub cwd: PathBuf,
    /// The toolbox narrows this by the files of the step's agent and of its parent's.
    pub gate: Gate,
    pub sandbox: Arc<Sandbox>,
    pub step: Arc<Parent>,
    /// The resources must have been [prepared](ToolResources::prepare) for the step.
    pub resources: Arc<ToolResources>,
    /// With a schema, the step is offered [`DELIVERY_TOOL`].
    pub schema: Option<Arc<Schema>>,
    /// The shell's whole environment, with no key in it.
    pub environment: Arc<[(OsString, OsString)]>,
    /// Redacted from all that the model sees.
    pub secrets: Secrets,
    pub tracker: Arc<Tracker>,
    /// Records each call before it runs. Redacting events is the host's job.
    pub host: Arc<dyn Host>,
}

/// The tools of one attempt. Dropping it kills what [`Toolbox::close`] would, without waiting.
pub struct Toolbox {
    specs: Arc<[ToolSpec]>,
    remote: Vec<Arc<RemoteTool>>,
    guidance: String,
    schema: Option<Arc<Schema>>,
    context: Arc<ToolContext>,
    calls: AtomicUsize,
    stop_fault: OnceLock<Fault>,
    /// A queue, so that the children of one turn start in the order of their calls.
    admission: tokio::sync::Mutex<()>,
    /// Present from the first command on. The tracked call makes the files the step's own.
    placeholders: Mutex<Option<(Placeholders, Call)>>,
    /// The last command, kept open while it or an earlier one has a process left.
    background: Mutex<Option<Call>>,
}

impl Toolbox {
    /// Decides which tools the step is offered. It starts no process.
    pub async fn open(setup: ToolboxSetup) -> Self {
        setup.resources.load_skills().await;
        // Only an agent's file and preloaded skills name paths to resolve. Other steps save the hop.
        if setup.step.spec.agents().next().is_none() && setup.resources.skills.is_empty() {
            return Self::new(setup);
        }
        blocking(move || Self::new(setup)).await
    }

    fn new(setup: ToolboxSetup) -> Self {
        let ToolboxSetup { cwd, step, resources, schema, secrets, .. } = setup;
        let gate = step.spec.agents().fold(setup.gate, Gate::for_agent);
        let offer = ToolOffer { resources: &resources, step: &step.spec, policy: gate.policy() };
        let remote = offer.remote_tools();
        Self {
            specs: catalog::specs(&offer.tools(), &remote, schema.as_deref().map(Schema::json)),
            guidance: secrets.redact(offer.guidance(&gate, &secrets)),
            remote,
            schema,
            context: Arc::new(ToolContext {
                seen: SeenFiles::new(cwd.clone()),
                shell: Shell::new(setup.environment, setup.sandbox),
                tracker: setup.tracker,
                caller: Some(Caller { host: setup.host, step }),
                writing: Arc::default(),
                cwd,
                gate,
                secrets,
                resources,
            }),
            calls: AtomicUsize::new(0),
            stop_fault: OnceLock::new(),
            admission: tokio::sync::Mutex::default(),
            placeholders: Mutex::default(),
            background: Mutex::default(),
        }
    }

    /// What the system prompt should say of groups, skills and missing tools.
    pub fn guidance(&self) -> &str {
        &self.guidance
    }

    /// Continues from the step's earlier attempts, which made so many `calls` and left `history`.
    ///
    /// `write` is held to the versions of files that they saw, and the draft of a write that a kill
    /// cut off is removed.
    pub async fn resume(&self, calls: usize, seen: &FileVersions, history: &[Message]) {
        self.calls.fetch_add(calls, Ordering::Relaxed);
        self.context.seen.recall(seen);
        // A fleet delivers an attempt again with a longer history than the engine knows.
        for message in history {
            self.context.seen.recall(&message.seen());
        }
        for call in Message::open_calls(history) {
            if let Ok(callee) = self.resolve(&call.name) {
                self.context.blocking(move |context| discard_draft(&callee, &call, context)).await;
            }
        }
    }

    /// Why the step must stop, once it must. No tool runs after that.
    pub fn stop_fault(&self) -> Option<&Fault> {
        self.stop_fault.get()
    }

    /// Waits for a write in progress, ends the step's processes, and removes their logs and placeholders.
    pub async fn close(&self) {
        drop(self.context.writing.lock().await);
        self.context.shell.close().await;
        let placeholders = self.placeholders.lock().take();
        if placeholders.is_some() {
            blocking(move || drop(placeholders)).await;
        }
    }

    async fn dispatch(&self, call: &ToolCall) -> Result<ToolOutput> {
        if let Some(fault) = self.stop_fault() {
            return Err(format!("Not run: {fault}."));
        }
        if let Some(schema) = self.schema.as_ref().filter(|_| call.name == DELIVERY_TOOL) {
            return deliver(schema, Arguments::of(call)?.object);
        }
        let callee = self.resolve(&call.name)?;
        let tool = callee.name();
        self.count_call(tool).await?;
        let (invocation, effect) = self.admit(&callee, call).await?;

        let mutates = effect == Effect::Mutates;
        let is_command = matches!(invocation.action(), Action::Run(_));
        // The report of a write is Muleteer's own text.
        let needs_screening = !matches!(invocation.action(), Action::Write { .. });
        if is_command && self.placeholders.lock().is_none() {
            self.before_first_command().await?;
        }
        let subject = headline(&self.context.secrets.redact(invocation.subject().to_owned()), 120);
        let started =
            AttemptEvent::ToolStarted { tool: tool.to_owned(), subject: subject.clone(), mutates };
        self.context.emit(started).await;

        let mut output = if mutates {
            self.run_tracked(invocation).await?
        } else {
            invocation.run(self.context.clone()).await?
        };
        for part in output.content.iter_mut().filter(|_| needs_screening) {
            if let Part::Text(text) = part {
                *text = self.screen(std::mem::take(text), is_command, tool, &subject).await;
            }
        }
        Ok(output)
    }

    async fn count_call(&self, tool: &str) -> Result<()> {
        let limit = self.context.gate.policy().max_tool_calls;
        if self.calls.fetch_add(1, Ordering::Relaxed) < limit {
            return Ok(());
        }
        let reason = format!("the step has reached its limit of {limit} tool calls");
        let fault =
            Fault::new(FaultKind::Watchdog, &reason).hint("raise `max_tool_calls` in the settings");
        let _ = self.stop_fault.set(fault);
        Err(self.deny(tool, Denial::new("max_tool_calls", reason, "stop here")).await)
    }

    async fn admit(
        &self,
        callee: &Callee,
        call: &ToolCall,
    ) -> Result<(Box<dyn Invocation>, Effect)> {
        let _in_order = self.admission.lock().await;
        let (owned_callee, call, runtime) = (callee.clone(), call.clone(), Handle::current());
        let admitted = self.context.blocking(move |context| {
            let tracker = &context.tracker;
            owned_callee.admit(&call, context, &|path| runtime.block_on(tracker.is_own_work(path)))
        });
        match admitted.await {
            Ok(admitted) => Ok(admitted),
            Err(Rejection::Invalid(text)) => Err(text),
            Err(Rejection::Denied(denial)) => Err(self.deny(callee.name(), denial).await),
        }
    }

    /// Creates the owned paths that the sandbox must grant, and reports the level of the sandbox.
    async fn before_first_command(&self) -> Result<()> {
        let context = &self.context;
        let missing = context.blocking(|context| context.gate.missing_files()).await;
        let claim = self.stop_if_snapshot_failed(context.tracker.claim(&missing).await)?;
        let (placeholders, level, shortfall) = context
            .blocking(|ToolContext { gate, shell, .. }| {
                let sandbox = gate.policy().sandboxed.then(|| shell.sandbox());
                let level = sandbox.map_or(Level::None, Sandbox::level);
                (gate.reserve(), level, sandbox.and_then(Sandbox::shortfall))
            })
            .await;
        *self.placeholders.lock() = Some((placeholders, claim));
        context.emit(AttemptEvent::Sandboxed { level: format!("{level:?}").to_lowercase() }).await;
        if let Some(shortfall) = shortfall {
            context.emit(AttemptEvent::Notice(shortfall)).await;
        }
        Ok(())
    }

    /// Runs a call that may change files, and has the tracker record what it changed.
    async fn run_tracked(&self, invocation: Box<dyn Invocation>) -> Result<ToolOutput> {
        let context = &self.context;
        let tracker = &context.tracker;
        if let Some(path) = invocation.written_file() {
            let call =
                self.stop_if_snapshot_failed(tracker.begin_writing(&[path.to_owned()]).await)?;
            let output = invocation.run(context.clone()).await;
            return self.stop_if_snapshot_failed(tracker.end(call).await).and(output);
        }
        let call =
            self.stop_if_snapshot_failed(tracker.begin_command(invocation.subject()).await)?;
        let own_files = context.blocking(|context| context.seen.own_files()).await;
        let output = invocation.run(context.clone()).await;
        // The step may write over what its own command did to a file that it created.
        if !own_files.is_empty() {
            let see_again = move |ToolContext { seen, .. }: &ToolContext| {
                own_files.iter().for_each(|path| seen.saw_all(path, FileVersion::at(path)));
            };
            context.blocking(see_again).await;
        }
        *self.background.lock() = Some(call).filter(|_| context.shell.is_busy());
        self.stop_if_snapshot_failed(tracker.catch_up().await).and(output)
    }

    /// Stops the step if a snapshot has failed, since what it did next could not be undone.
    fn stop_if_snapshot_failed<T>(&self, snapshot: std::result::Result<T, Fault>) -> Result<T> {
        snapshot.map_err(|fault| format!("Stopped: {}.", self.stop_fault.get_or_init(|| fault)))
    }

    /// Records `denial`, and returns what the model is told.
    async fn deny(&self, tool: &str, denial: Denial) -> String {
        if denial.critical {
            self.stop_for_violation(format!(
                "the gate stopped the step at {tool}: {}",
                denial.reason
            ));
        }
        let message = self.context.refuse(tool, denial).await;
        if self.offers(tool) { message } else { format!("{message} {}", self.choices()) }
    }

    /// Drops a command's lines from hidden files, and labels `text` if it holds prompt injection.
    async fn screen(
        &self,
        mut text: String,
        is_command: bool,
        tool: &str,
        subject: &str,
    ) -> String {
        let screened = self.context.blocking(move |ToolContext { gate, .. }| {
            if is_command {
                gate.skip_hidden(&mut text);
            }
            (gate.scan_output(&text), text)
        });
        let (Denial { reason, advice, critical, .. }, text) = match screened.await {
            (Ok(()), text) => return text,
            (Err(denial), text) => (denial, text),
        };
        let notice =
            format!("possible prompt injection in the output of {tool} `{subject}`: {reason}");
        if critical {
            self.stop_for_violation(notice.clone());
        }
        self.context.emit(AttemptEvent::Notice(notice)).await;
        format!("[Warning: possible prompt injection below: {reason}; {advice}.]\n{text}")
    }

    fn stop_for_violation(&self, message: String) {
        let hint =
            "see what led to it with `muleteer logs`; `muleteer gate check` explains a verdict";
        let _ = self.stop_fault.set(Fault::new(FaultKind::Violation, message).hint(hint));
    }

    fn resolve(&self, name: &str) -> Result<Callee> {
        if let Some(tool) = self.remote.iter().find(|tool| tool.spec.name == name) {
            return Ok(Callee::Remote(tool.clone()));
        }
        // What a read-only step tries to change goes on to the gate, so that the user hears of it.
        let for_the_gate = |tool: &Tool| tool.mutates && self.context.gate.is_read_only();
        let tool = catalog::find(name).filter(|tool| self.offers(tool.name) || for_the_gate(tool));
        (tool.map(Callee::Builtin))
            .ok_or_else(|| format!("This step has no tool named `{name}`. {}", self.choices()))
    }

    fn offers(&self, tool: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == tool)
    }

    fn choices(&self) -> String {
        let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        if names.is_empty() {
            "Answer without tools.".to_owned()
        } else {
            format!("Use one of: {}.", names.join(", "))
        }
    }
}

#[async_trait]
impl Tools for Toolbox {
    fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    async fn call(&self, call: &ToolCall) -> ToolOutput {
        let mut output = self.dispatch(call).await.unwrap_or_else(ToolOutput::error);
        for part in &mut output.content {
            if let Part::Text(text) = part {
                self.context.secrets.scrub(text);
            }
        }
        output.seen = self.context.seen.take_unreported();
        output.ends_conversation |= self.stop_fault().is_some();
        output
    }
}

fn deliver(schema: &Schema, answer: &Value) -> Result<ToolOutput> {
    match schema.check(answer) {
        Ok(()) => {
            Ok(ToolOutput { ends_conversation: true, ..ToolOutput::text("Answer accepted.") })
        }
        Err(violations) => Err(format!(
            "The answer does not match the schema:\n{violations}\nCorrect it and call {DELIVERY_TOOL} again."
        )),
    }
}

/// Removes the draft that `call` left, if it was a write that the gate allows.
fn discard_draft(callee: &Callee, call: &ToolCall, context: &ToolContext) {
    if let Ok(invocation) = callee.parse(call, context)
        && let Some(path) = invocation.written_file()
        && context.gate.decide(&invocation.action()).is_ok()
    {
        muleteer_os::discard_draft(path);
    }
}
