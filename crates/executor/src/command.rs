//! Runs a check as an agent's command is run: through the gate, and in the sandbox.

use async_trait::async_trait;
use muleteer_core::{
    AttemptEvent, Fault, FaultKind, Flow, Host, Part, Reply, StepSpec, ToolCall, Tools as _,
};
use muleteer_tools::Toolbox;
use serde_json::{Value, json};

/// The longest timeout that the `bash` tool allows.
pub(crate) const MAX_SECONDS: u64 = 7_200;
/// Failures are explained at the end of an output.
const TAIL_BYTES: usize = 3_000;

#[derive(Clone, Debug)]
pub struct CommandOutcome {
    /// Whether the command was allowed, and exited with 0 in time.
    pub passed: bool,
    /// Present if the command failed by exiting.
    pub exit_code: Option<i32>,
    /// The end of what the command printed, redacted.
    pub output: String,
}

pub(crate) async fn run(tools: &Toolbox, command: &str, seconds: Option<u64>) -> CommandOutcome {
    let timeout = seconds.map_or(MAX_SECONDS, |seconds| seconds.min(MAX_SECONDS));
    let call = ToolCall {
        id: "check".to_owned(),
        name: "bash".to_owned(),
        arguments: json!({"command": command, "timeout": timeout}),
        opaque: Value::Null,
    };
    let result = tools.call(&call).await;
    let output = match result.content.first() {
        Some(Part::Text(text)) => output_tail(text),
        _ => "it gave no output",
    };
    CommandOutcome {
        passed: !result.is_error,
        exit_code: result.exit_code,
        output: output.to_owned(),
    }
}

pub(crate) fn output_tail(output: &str) -> &str {
    output[output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES))..].trim()
}

/// The host of a command that belongs to no step.
pub(crate) struct NullHost;

#[async_trait]
impl Host for NullHost {
    async fn emit(&self, _: AttemptEvent) -> Flow {
        Flow::Continue
    }

    async fn spawn(&self, _: StepSpec) -> Reply {
        Err(Fault::new(FaultKind::Internal, "a check cannot start a step"))
    }

    async fn cancelled(&self) {
        std::future::pending().await
    }
}
