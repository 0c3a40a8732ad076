//! The one point that every tool call passes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::Schema;
use muleteer_core::text::headline;
use muleteer_core::{AgentType, AttemptEvent, Host, Part, ToolCall, ToolOutput, ToolSpec, Tools};
use muleteer_gate::Gate;
use muleteer_gate::sandbox::Sandbox;
use muleteer_workspace::Tracker;
use secrecy::SecretString;
use serde_json::Value;

use crate::arguments::Arguments;
use crate::bash::Shell;
use crate::catalog::{self, STRUCTURED_OUTPUT};
use crate::job::{Context, Result, Tool};
use crate::secrets::Secrets;

/// What one attempt's tools need.
pub struct Setup {
    /// Where relative paths start and commands run. It is canonical.
    pub cwd: PathBuf,
    /// Decides each call.
    pub gate: Gate,
    /// Holds its commands.
    pub sandbox: Arc<Sandbox>,
    /// Its file may narrow the tools.
    pub agent: Option<Arc<AgentType>>,
    /// With one, the step is offered [`STRUCTURED_OUTPUT`].
    pub schema: Option<Arc<Schema>>,
    /// The shell's whole environment, with no key in it.
    pub environment: Arc<[(OsString, OsString)]>,
    /// Redacted from every output and event.
    pub secrets: Arc<[SecretString]>,
    /// Is told of each write and each command.
    pub tracker: Arc<Tracker>,
    /// Records each call before it runs.
    pub host: Arc<dyn Host>,
}

/// The tools of one attempt. Dropping it kills what [`Toolbox::close`] would, without waiting.
pub struct Toolbox {
    specs: Arc<[ToolSpec]>,
    schema: Option<Arc<Schema>>,
    host: Arc<dyn Host>,
    context: Arc<Context>,
}

impl Toolbox {
    /// Does no I/O.
    pub fn new(setup: Setup) -> Self {
        let Setup { cwd, mut gate, sandbox, agent, schema, environment, secrets, tracker, host } =
            setup;
        if agent.as_ref().is_some_and(|agent| agent.read_only) {
            gate = gate.read_only();
        }
        let specs = catalog::specs(
            agent.as_deref(),
            gate.scope().read_only,
            schema.as_deref().map(Schema::json),
        );
        let shell = Shell::new(environment, sandbox);
        let context =
            Arc::new(Context { cwd, gate, secrets: Secrets::new(secrets), shell, tracker });
        Self { specs, schema, host, context }
    }

    /// Ends every process that the step started, and removes the files that hold their output.
    pub async fn close(&self) {
        self.context.shell.close().await;
    }

    async fn dispatch(&self, call: &ToolCall) -> Result<ToolOutput> {
        if let Some(schema) = self.schema.as_ref().filter(|_| call.name == STRUCTURED_OUTPUT) {
            return answer(schema, arguments(call)?.object);
        }
        let (tool, Context { gate, secrets, .. }) = (self.resolve(&call.name)?, &*self.context);
        let job = (tool.parse)(arguments(call)?, &self.context)?;
        if let Err(denial) = gate.decide(&job.action()) {
            let reason = secrets.redact(denial.to_string());
            let told = format!("Denied: {reason}.");
            self.host.emit(AttemptEvent::Denied { tool: tool.name.to_owned(), reason }).await;
            return Err(if self.offers(tool) {
                told
            } else {
                format!("{told} {}", self.choices())
            });
        }
        let subject = headline(&secrets.redact(job.subject().to_owned()), 120);
        // A run that is pausing still finishes the turn in hand.
        self.host
            .emit(AttemptEvent::ToolStarted {
                tool: tool.name.to_owned(),
                subject,
                mutates: tool.mutates,
            })
            .await;
        job.run(Arc::clone(&self.context)).await
    }

    fn resolve(&self, name: &str) -> Result<&'static Tool> {
        // What a read-only step tries to change goes on to the gate, so that the user hears of it.
        let for_the_gate = |tool: &Tool| tool.mutates && self.context.gate.scope().read_only;
        let tool = catalog::find(name).filter(|tool| self.offers(tool) || for_the_gate(tool));
        tool.ok_or_else(|| format!("This step has no tool named `{name}`. {}", self.choices()))
    }

    fn offers(&self, tool: &Tool) -> bool {
        self.specs.iter().any(|spec| spec.name == tool.name)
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
                *text = self.context.secrets.redact(std::mem::take(text));
            }
        }
        output
    }
}

fn arguments(call: &ToolCall) -> Result<Arguments<'_>> {
    match &call.arguments {
        object @ (Value::Object(_) | Value::Null) => {
            Ok(Arguments { called_as: &call.name, object })
        }
        other => {
            let error = other.as_str().and_then(|raw| serde_json::from_str::<Value>(raw).err());
            let detail = error.map(|error| format!(" ({error})")).unwrap_or_default();
            Err(format!(
                "Not run: the arguments are not a valid JSON object{detail}. Send the call again."
            ))
        }
    }
}

fn answer(schema: &Schema, value: &Value) -> Result<ToolOutput> {
    match schema.check(value) {
        Ok(()) => {
            Ok(ToolOutput { ends_conversation: true, ..ToolOutput::text("Answer accepted.") })
        }
        Err(violations) => Err(format!(
            "The answer does not match the schema:\n{violations}\nCorrect it and call {STRUCTURED_OUTPUT} again."
        )),
    }
}
