//! Sends a conversation back to its runner until the contract is met or missed.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use muleteer_contract::{
    AnswerStatus, Attempt, DELIVERY_TOOL, MAX_INVALID_DELIVERIES, Schema, answer_status,
};
use muleteer_core::{
    Baseline, CompactionReason, Conversation, Fault, FaultKind, Flow, Host, Inspection, Message,
    NoteKind, REDACTED, Runner, ToolCall, ToolOutput, ToolSpec, Tools,
};
use muleteer_tools::Toolbox;
use serde_json::Value;

use crate::inspector::Inspector;
use crate::takeover::briefing;
use crate::watchdog::Watchdog;

const INTERRUPTED: &str = "This call was interrupted and has not been run again. \
    It may have taken effect fully, in part or not at all: check before you repeat it.";

const UNFINISHED: &str =
    "Your work was checked, and the step is not done. Mend this, then give your answer again:";

const STUCK: &str =
    "You were stopped because you seem to be stuck. Try another way, or give your answer now.";

const DELIVER_NOW: &str = "Not run: you are near your limit, so stop exploring. Call StructuredOutput now, \
    with what you know, and say what you could not verify.";

/// The turns and calls that a reviewer keeps for its delivery.
const RESERVED_FOR_DELIVERY: usize = 4;

pub(crate) struct AttemptLoop<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) schema: Option<&'a Schema>,
    /// Present if the step has a contract.
    pub(crate) inspector: Option<&'a Inspector<'a>>,
    pub(crate) runner: &'a dyn Runner,
    pub(crate) tools: &'a Toolbox,
    pub(crate) host: &'a dyn Host,
}

impl AttemptLoop<'_> {
    /// Continues `conversation` from where it stands. One that already holds its answer costs nothing.
    pub(crate) async fn run(&self, conversation: &mut Conversation) -> Result<Value, Fault> {
        let mut baseline = Baseline::new();
        if let Some(inspector) = self.inspector {
            baseline = Box::pin(inspector.before_model()).await?;
            if let Some(result) = inspector.preflight().await {
                return result;
            }
        }
        let mut flow = self.begin(conversation).await;
        loop {
            let Conversation { messages, progress, .. } = &*conversation;
            let status = match answer_status(messages, progress, self.schema) {
                AnswerStatus::Remind(_) if self.attempt.spec.options.takes_text => {
                    answer_status(messages, progress, None)
                }
                status => status,
            };
            let note = match (status, self.inspector) {
                (AnswerStatus::Given(answer), None) => return Ok(answer),
                (AnswerStatus::Given(answer), Some(inspector)) => {
                    let found = Box::pin(inspector.inspect(&answer, &baseline)).await?;
                    match found.misses.as_slice() {
                        [] => return Ok(answer),
                        _ if progress.was_sent_back() => return Err(contract_fault(&found)),
                        misses => {
                            Some(NoteKind::ContractMissed.with_text(missed_contract_note(misses)))
                        }
                    }
                }
                (AnswerStatus::Failed(fault), _) => return Err(fault),
                (AnswerStatus::Remind(note), _) => Some(note),
                (AnswerStatus::Pending, _) => {
                    flow.may_spend().map(|()| self.converse(conversation))?.await?
                }
            };
            if let Some(note) = note {
                flow = conversation.add(note, None, self.host).await;
            }
        }
    }

    /// Makes the conversation one that a model can answer.
    async fn begin(&self, conversation: &mut Conversation) -> Flow {
        let prompt = || Message::User(self.attempt.spec.prompt_text());
        if let Some(takeover) = &self.attempt.state.takeover {
            let work = conversation.messages.get(1..).unwrap_or_default();
            let briefing = briefing(takeover, work, &conversation.progress.misses);
            let messages = vec![prompt(), NoteKind::Briefing.with_text(briefing)];
            return conversation.replace(CompactionReason::Handoff, messages, self.host).await;
        }
        if conversation.messages.is_empty() {
            return conversation.add(prompt(), None, self.host).await;
        }
        // The journal has the prompt without its secrets.
        if matches!(&conversation.messages[0], Message::User(text) if text.contains(REDACTED)) {
            conversation.messages[0] = prompt();
        }
        let mut flow = Flow::Continue;
        for call in Message::open_calls(&conversation.messages) {
            // A delivery has no effect to repeat, and asking for it again would cost a turn.
            let output = if call.name == DELIVERY_TOOL || self.host.awaited_children() {
                self.tools.call(&call).await
            } else {
                ToolOutput::error(INTERRUPTED)
            };
            flow = conversation.add(output.answering(&call), None, self.host).await;
        }
        flow
    }

    /// Lets the model work. The first time that a watchdog stops it, this returns the note to give it.
    async fn converse(&self, conversation: &mut Conversation) -> Result<Option<Message>, Fault> {
        let tools = DeliveryLimits {
            tools: self.tools,
            invalid: conversation.progress.invalid_deliveries.into(),
            calls: conversation.progress.tool_calls.into(),
            exploring_calls: self.attempt.spec.options.must_deliver.then(|| {
                let limit = self.attempt.policy.max_tool_calls.min(conversation.max_turns as usize);
                limit.saturating_sub(RESERVED_FOR_DELIVERY)
            }),
        };
        let watchdog = Watchdog::new(self.attempt.watchdogs, self.host, &tools);
        let ended = watchdog.watch(self.runner.converse(conversation, &watchdog, &watchdog)).await;
        match (self.tools.stop_fault(), ended) {
            (Some(fault), _) => Err(fault.clone()),
            (None, Ok(ended)) => ended.map(|()| None),
            (None, Err(fault)) if !conversation.progress.was_told(NoteKind::Stuck) => {
                Ok(Some(NoteKind::Stuck.with_text(format!("{STUCK}\n({fault})"))))
            }
            (None, Err(fault)) => Err(fault),
        }
    }
}

/// The text of a note that sends work back for its `misses`.
pub fn missed_contract_note(misses: &[String]) -> String {
    format!("{UNFINISHED}\n- {}", misses.join("\n- "))
}

fn contract_fault(Inspection { misses, checks, .. }: &Inspection) -> Fault {
    let hint = if checks.iter().any(|check| check.blocks && check.never_started) {
        "the check's program did not start: correct the check, or install the program unless the agent was to write it"
    } else {
        "resume with a stronger `--model`, or set `escalate` for this program in the settings"
    };
    Fault::new(FaultKind::Contract, misses.join("; ")).hint(hint)
}

/// Ends the conversation after too many invalid deliveries, and stops a reviewer's exploring near its limit.
struct DeliveryLimits<'a> {
    tools: &'a dyn Tools,
    invalid: AtomicUsize,
    calls: AtomicUsize,
    /// After this many calls, only a delivery is taken.
    exploring_calls: Option<usize>,
}

#[async_trait]
impl Tools for DeliveryLimits<'_> {
    fn specs(&self) -> &[ToolSpec] {
        self.tools.specs()
    }

    async fn call(&self, call: &ToolCall) -> ToolOutput {
        let calls = self.calls.fetch_add(1, Ordering::Relaxed);
        if call.name != DELIVERY_TOOL && self.exploring_calls.is_some_and(|most| calls >= most) {
            return ToolOutput::error(DELIVER_NOW);
        }
        let mut output = self.tools.call(call).await;
        if output.is_error && call.name == DELIVERY_TOOL {
            output.ends_conversation |=
                self.invalid.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_INVALID_DELIVERIES;
        }
        output
    }
}
