//! Keeps a runner at its conversation until the contract is met or missed.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use muleteer_contract::{
    DELIVERY_TOOL, MAX_INVALID_DELIVERIES, Schema, Verdict, invalid_deliveries, review,
};
use muleteer_core::{
    Conversation, Fault, Flow, Host, Message, Runner, ToolCall, ToolOutput, ToolSpec, Tools,
};
use muleteer_tools::Toolbox;
use serde_json::Value;

const INTERRUPTED: &str = "This call was interrupted and has not been run again. \
    It may have taken effect fully, in part or not at all: check before you repeat it.";

/// What is to be done, by whom and with what.
pub(crate) struct Job<'a> {
    pub(crate) prompt: &'a str,
    pub(crate) schema: Option<&'a Schema>,
    pub(crate) runner: &'a dyn Runner,
    pub(crate) tools: &'a Toolbox,
}

impl Job<'_> {
    /// Takes `conversation` up wherever it stands. One that already holds its answer costs nothing.
    pub(crate) async fn see_through(
        &self,
        conversation: &mut Conversation,
        host: &dyn Host,
    ) -> Result<Value, Fault> {
        let mut flow = Flow::Continue;
        if conversation.messages.is_empty() {
            flow = conversation.add(Message::User(self.prompt.to_owned()), None, host).await;
        }
        for call in unanswered(&conversation.messages) {
            // A delivery has no effect to repeat, and asking for it again would cost a turn.
            let output = if call.name == DELIVERY_TOOL {
                self.tools.call(&call).await
            } else {
                ToolOutput::error(INTERRUPTED)
            };
            flow = conversation.add(output.answering(&call), None, host).await;
        }
        loop {
            match review(&conversation.messages, self.schema) {
                Verdict::Met(answer) => return Ok(answer),
                Verdict::Missed(fault) => return Err(fault),
                Verdict::Missing(words) => {
                    flow = conversation.add(Message::User(words), None, host).await
                }
                Verdict::Open => {}
            }
            flow.may_spend()?;
            let tools = Patience {
                tools: self.tools,
                invalid: invalid_deliveries(&conversation.messages).into(),
            };
            let ended = self.runner.converse(conversation, &tools, host).await;
            self.tools.halt().map_or(ended, |fault| Err(fault.clone()))?;
        }
    }
}

/// The calls of the last turn that an earlier attempt left without a result.
fn unanswered(messages: &[Message]) -> Vec<ToolCall> {
    let mut answered = Vec::new();
    for message in messages.iter().rev() {
        match message {
            Message::Tool(result) => answered.push(&result.call),
            Message::Assistant(turn) => {
                return turn
                    .calls()
                    .filter(|call| !answered.contains(&&call.id))
                    .cloned()
                    .collect();
            }
            Message::User(_) => break,
        }
    }
    Vec::new()
}

/// Ends the conversation once the model has used up its deliveries.
struct Patience<'a> {
    tools: &'a dyn Tools,
    invalid: AtomicUsize,
}

#[async_trait]
impl Tools for Patience<'_> {
    fn specs(&self) -> &[ToolSpec] {
        self.tools.specs()
    }

    async fn call(&self, call: &ToolCall) -> ToolOutput {
        let mut output = self.tools.call(call).await;
        if output.is_error && call.name == DELIVERY_TOOL {
            output.ends_conversation =
                self.invalid.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_INVALID_DELIVERIES;
        }
        output
    }
}
