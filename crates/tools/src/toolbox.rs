//! The one point that every tool call passes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use muleteer_contract::{DELIVERY_TOOL, Schema};
use muleteer_core::text::headline;
use muleteer_core::{
    AttemptEvent, Fault, FaultKind, FileVersions, Host, Parent, Part, Secrets, ToolCall,
    ToolOutput, ToolSpec, Tools,
};
use muleteer_gate::{Action, Denial, Effect, Gate};
use muleteer_sandbox::{Level, Placeholders, Sandbox};
use muleteer_workspace::snapshots::{Call, Tracker};
use secrecy::SecretString;
use serde_json::Value;

use crate::arguments::Arguments;
use crate::bash::Shell;
use crate::disk::Version;
use crate::job::{Caller, Context, Job, Result, Tool};
use crate::mcp::{self, RemoteTool};
use crate::offer::Offer;
use crate::seen::Seen;
use crate::{ToolResources, catalog};

/// What one attempt's tools need.
pub struct ToolboxSetup {
    /// Where relative paths start and commands run. It is canonical.
    pub cwd: PathBuf,
    /// Decides each call.
    pub gate: Gate,
    /// Holds its commands.
    pub sandbox: Arc<Sandbox>,
    /// The step. Its agent's file may narrow the tools.
    pub step: Arc<Parent>,
    /// What the run's steps share, [prepared](ToolResources::prepare) for this one.
    pub supplies: Arc<ToolResources>,
    /// With one, the step is offered [`DELIVERY_TOOL`].
    pub schema: Option<Arc<Schema>>,
    /// The shell's whole environment, with no key in it.
    pub environment: Arc<[(OsString, OsString)]>,
    /// Redacted from every output and event.
    pub secrets: Arc<[SecretString]>,
    /// Is told of each call that may change files.
    pub tracker: Arc<Tracker>,
    /// Records each call before it runs.
    pub host: Arc<dyn Host>,
}

/// The tools of one attempt. Dropping it kills what [`Toolbox::close`] would, without waiting.
pub struct Toolbox {
    specs: Arc<[ToolSpec]>,
    remote: Vec<Arc<RemoteTool>>,
    guidance: String,
    schema: Option<Arc<Schema>>,
    context: Arc<Context>,
    sandbox: Arc<Sandbox>,
    /// Whether the level of the sandbox has been reported.
    ran_a_command: AtomicBool,
    calls: AtomicUsize,
    halt: OnceLock<Fault>,
    /// With the call that makes their files the step's own.
    placeholders: Mutex<(Placeholders, Call)>,
    /// The last command, while it or an earlier one has a process left.
    background: Mutex<Option<Call>>,
}

/// What a call's name leads to.
enum Callee<'a> {
    Own(&'static Tool),
    Remote(&'a Arc<RemoteTool>),
}

impl Callee<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Own(tool) => tool.name,
            Self::Remote(tool) => &tool.spec.name,
        }
    }

    fn parse(&self, arguments: Arguments<'_>, context: &Context) -> Result<Box<dyn Job>> {
        match self {
            Self::Own(tool) => (tool.parse)(arguments, context),
            Self::Remote(tool) => Ok(Box::new(mcp::Call::new(tool, arguments.object))),
        }
    }
}

impl Toolbox {
    /// Starts nothing.
    pub fn new(setup: ToolboxSetup) -> Self {
        let ToolboxSetup {
            cwd,
            gate,
            sandbox,
            step,
            supplies,
            schema,
            environment,
            secrets,
            tracker,
            host,
        } = setup;
        let gate = step.spec.agents().fold(gate, Gate::for_agent);
        let offer = Offer { supplies: &supplies, step: &step.spec, policy: gate.policy() };
        let (remote, guidance) = (offer.remote_tools(), offer.guidance(&gate));
        let specs = catalog::specs(&offer.tools(), &remote, schema.as_deref().map(Schema::json));
        let secrets = Secrets::new(secrets);
        let guidance = secrets.redact(guidance);
        let caller = Some(Caller { host, step });
        let shell = Shell::new(environment, sandbox.clone());
        let seen = Seen::new(cwd.clone());
        let context =
            Arc::new(Context { cwd, gate, secrets, seen, shell, tracker, supplies, caller });
        let (ran_a_command, calls, halt, placeholders, background) = Default::default();
        Self {
            specs,
            remote,
            guidance,
            schema,
            context,
            sandbox,
            ran_a_command,
            calls,
            halt,
            placeholders,
            background,
        }
    }

    /// What the system prompt should say of groups, skills and missing tools.
    pub fn guidance(&self) -> &str {
        &self.guidance
    }

    /// Counts the `calls` of earlier attempts against the step's limit.
    pub fn carry_over(&self, calls: usize) {
        self.calls.fetch_add(calls, Ordering::Relaxed);
    }

    /// Holds `write` to the versions of files that earlier attempts saw.
    pub fn recall(&self, seen: &FileVersions) {
        self.context.seen.recall(seen);
    }

    /// Removes what `call` may have left half made, if a kill cut it off.
    pub fn clear_up_after(&self, call: &ToolCall) {
        let parse = |callee: Callee<'_>| callee.parse(Arguments::of(call)?, &self.context);
        if let Ok(job) = self.resolve(&call.name).and_then(parse)
            && let Action::Write { path, .. } | Action::SetKeys { path, .. } = job.action()
            && self.context.gate.decide(&job.action()).is_ok()
            && let Ok(real) = muleteer_os::resolve(path)
        {
            muleteer_os::discard_draft(&real);
        }
    }

    /// Why the step must stop, once it must. No tool runs after that.
    pub fn halt(&self) -> Option<&Fault> {
        self.halt.get()
    }

    /// Ends every process that the step started, and removes the files that hold their output.
    pub async fn close(&self) {
        self.context.shell.close().await;
        self.hold(Default::default());
    }

    fn hold(&self, placeholders: (Placeholders, Call)) {
        *self.placeholders.lock().unwrap_or_else(PoisonError::into_inner) = placeholders;
    }

    async fn dispatch(&self, call: &ToolCall) -> Result<ToolOutput> {
        if let Some(fault) = self.halt() {
            return Err(format!("Not run: {fault}."));
        }
        if let Some(schema) = self.schema.as_ref().filter(|_| call.name == DELIVERY_TOOL) {
            return answer(schema, Arguments::of(call)?.object);
        }
        let (callee, Context { gate, secrets, .. }) = (self.resolve(&call.name)?, &*self.context);
        let tool = callee.name();
        let most = gate.policy().max_tool_calls;
        if self.calls.fetch_add(1, Ordering::Relaxed) >= most {
            let reason = format!("the step has reached its limit of {most} tool calls");
            let fault = Fault::new(FaultKind::Watchdog, &reason)
                .hint("raise `max_tool_calls` in the settings");
            let _ = self.halt.set(fault);
            return Err(self.deny(tool, Denial::new("max_tool_calls", reason, "stop here")).await);
        }
        let job = callee.parse(Arguments::of(call)?, &self.context)?;
        let mutates = match self.context.decide(job.action()).await {
            Ok(effect) => effect == Effect::Mutates,
            Err(denial) => return Err(self.deny(tool, denial).await),
        };
        let (is_command, shows_text) = match job.action() {
            Action::Run(_) => (true, true),
            action => (false, !matches!(action, Action::Write { .. })),
        };
        if is_command && !self.ran_a_command.swap(true, Ordering::Relaxed) {
            let claim = self.tracked(self.context.tracker.claim(&gate.missing_files()).await)?;
            self.hold((gate.reserve(), claim));
            self.report_sandbox().await;
        }
        let subject = headline(&secrets.redact(job.subject().to_owned()), 120);
        let started =
            AttemptEvent::ToolStarted { tool: tool.to_owned(), subject: subject.clone(), mutates };
        self.context.emit(started).await;
        let mut output = if mutates {
            self.run_tracked(job).await?
        } else {
            job.run(self.context.clone()).await?
        };
        for part in output.content.iter_mut().filter(|_| shows_text) {
            if let Part::Text(text) = part {
                if is_command {
                    gate.skip_hidden(text);
                }
                self.screen(text, tool, &subject).await;
            }
        }
        Ok(output)
    }

    /// Runs a job that may change files, between two looks at them.
    async fn run_tracked(&self, job: Box<dyn Job>) -> Result<ToolOutput> {
        let Context { tracker, shell, seen, .. } = &*self.context;
        let written = match job.action() {
            Action::Write { path, .. } | Action::SetKeys { path, .. } => {
                muleteer_os::resolve(path).ok()
            }
            _ => None,
        };
        let call = self.tracked(match &written {
            Some(path) => tracker.begin_writing(std::slice::from_ref(path)).await,
            None => tracker.begin_command(job.subject()).await,
        })?;
        let own_files = if written.is_none() { seen.own_files() } else { Vec::new() };
        let output = job.run(self.context.clone()).await;
        // What its own command does to a file that it made is nobody else's work to keep.
        own_files.iter().for_each(|path| seen.whole(path, Version::at(path)));
        let ended = if written.is_some() {
            tracker.end(call).await
        } else {
            *self.background.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(call).filter(|_| shell.is_busy());
            tracker.catch_up().await
        };
        self.tracked(ended).and(output)
    }

    /// Stops the step if a snapshot has failed, since what it did next could not be undone.
    fn tracked<T>(&self, result: std::result::Result<T, Fault>) -> Result<T> {
        result.map_err(|fault| format!("Stopped: {}.", self.halt.get_or_init(|| fault)))
    }

    /// Records `denial`, and gives what the model is told.
    async fn deny(&self, tool: &str, denial: Denial) -> String {
        if denial.critical {
            self.stop(format!("the gate stopped the step at {tool}: {}", denial.reason));
        }
        let told = self.context.refuse(tool, denial).await;
        if self.offers(tool) { told } else { format!("{told} {}", self.choices()) }
    }

    /// Labels `text` if it holds prompt injection.
    async fn screen(&self, text: &mut String, tool: &str, subject: &str) {
        let Err(Denial { reason, advice, critical, .. }) = self.context.gate.scan_output(text)
        else {
            return;
        };
        text.insert_str(
            0,
            &format!("[Warning: possible prompt injection below: {reason}; {advice}.]\n"),
        );
        let notice =
            format!("possible prompt injection in the output of {tool} `{subject}`: {reason}");
        if critical {
            self.stop(notice.clone());
        }
        self.context.emit(AttemptEvent::Notice(notice)).await;
    }

    fn stop(&self, message: String) {
        let hint =
            "see what led to it with `muleteer logs`; `muleteer gate check` explains a verdict";
        let _ = self.halt.set(Fault::new(FaultKind::Violation, message).hint(hint));
    }

    async fn report_sandbox(&self) {
        let sandbox = self.context.gate.policy().sandboxed.then_some(&self.sandbox);
        let level = sandbox.map_or(Level::None, |sandbox| sandbox.level());
        self.context
            .emit(AttemptEvent::Sandboxed { level: format!("{level:?}").to_lowercase() })
            .await;
        if let Some(shortfall) = sandbox.and_then(|sandbox| sandbox.shortfall()) {
            self.context.emit(AttemptEvent::Notice(shortfall)).await;
        }
    }

    fn resolve(&self, name: &str) -> Result<Callee<'_>> {
        if let Some(tool) = self.remote.iter().find(|tool| tool.spec.name == name) {
            return Ok(Callee::Remote(tool));
        }
        // What a read-only step tries to change goes on to the gate, so that the user hears of it.
        let for_the_gate = |tool: &Tool| tool.mutates && self.context.gate.is_read_only();
        let tool = catalog::find(name).filter(|tool| self.offers(tool.name) || for_the_gate(tool));
        (tool.map(Callee::Own))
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
        output.ends_conversation |= self.halt().is_some();
        output
    }
}

fn answer(schema: &Schema, value: &Value) -> Result<ToolOutput> {
    match schema.check(value) {
        Ok(()) => {
            Ok(ToolOutput { ends_conversation: true, ..ToolOutput::text("Answer accepted.") })
        }
        Err(violations) => Err(format!(
            "The answer does not match the schema:\n{violations}\nCorrect it and call {DELIVERY_TOOL} again."
        )),
    }
}
