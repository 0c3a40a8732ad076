//! The agent loop: ask the model, run the tools that it calls, and ask again.
//!
//! Every runner goes through it, so limits, warnings, compaction and the transcript are the same on each.

mod compaction;
mod digest;

use std::convert::Infallible;
use std::slice;

use compaction::Compaction;
pub use digest::digest;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use muleteer_core::{
    AttemptEvent, CompactionReason, Conversation, Fault, FaultKind, Flow, Host, Message, Model,
    NoteKind, ToolCall, Tools, Turn, Usage,
};
use muleteer_wire::{Completion, Failure, Request, estimate};

const WRAP_UP: &str = "You are about to run out of turns. Stop working and give your final answer now, \
    in the form that the task asks for. Say what is unfinished.";

const CUT_OFF: &str = "Your reply hit the output limit and was cut off, and any tool call that it cut was not run. \
    Work in smaller pieces. If that was your final answer, give it again in full, but shorter.";

const MAX_CUT_OFFS: u32 = 3;

/// The part of a runner that fetches a model's turns.
pub(crate) trait TurnSource {
    /// Returns the turn that follows `request`. Nothing is spent between one call and the next.
    async fn next_turn(
        &mut self,
        model: &Model,
        request: Request<'_>,
    ) -> Result<Completion, Failure>;

    /// Background work to do while tools run. The future is dropped when they finish.
    async fn while_tools_run(&mut self) -> Infallible;
}

/// One conversation with one model.
pub(crate) struct AgentLoop<'a, S> {
    source: &'a mut S,
    model: &'a Model,
    conversation: &'a mut Conversation,
    tools: &'a dyn Tools,
    host: &'a dyn Host,
    flow: Flow,
    /// The size of the next request: the provider's last count, plus an estimate for what followed.
    tokens: u64,
}

impl<'a, S: TurnSource> AgentLoop<'a, S> {
    pub(crate) fn new(
        source: &'a mut S,
        model: &'a Model,
        conversation: &'a mut Conversation,
        tools: &'a dyn Tools,
        host: &'a dyn Host,
    ) -> Self {
        let tokens = compaction::size(conversation);
        Self { source, model, conversation, tools, host, flow: Flow::Continue, tokens }
    }

    pub(crate) async fn run(mut self) -> Result<(), Fault> {
        loop {
            self.prepare_turn().await?;
            let Completion { turn, usage } = self.next_turn().await?;
            let calls: Vec<ToolCall> = turn.calls().cloned().collect();
            let truncated = turn.truncated;
            self.add_turn(turn, usage).await;

            let mut ended = calls.is_empty() && !truncated;
            for batch in calls.chunk_by(|one, next| one.spawns() && next.spawns()) {
                ended |= self.run_calls(batch).await;
            }
            if ended {
                return Ok(());
            }
            if self.conversation.progress.cut_offs >= MAX_CUT_OFFS {
                let message = format!(
                    "{MAX_CUT_OFFS} replies in a row hit the output limit of {}",
                    self.model.name()
                );
                return Err(Fault::new(FaultKind::Watchdog, message).hint(
                    "raise the model's `max_output_tokens` in the settings, or lower `--thinking`",
                ));
            }
        }
    }

    /// Runs `calls` concurrently and records each result as it comes. Returns whether a call ends the
    /// conversation.
    async fn run_calls(&mut self, calls: &[ToolCall]) -> bool {
        let tools = self.tools;
        let mut running: FuturesUnordered<_> =
            calls.iter().map(|call| async move { (call, tools.call(call).await) }).collect();
        let mut ended = false;
        loop {
            let finished = tokio::select! {
                biased;
                finished = running.next() => finished,
                never = self.source.while_tools_run() => match never {},
            };
            let Some((call, output)) = finished else { return ended };
            ended |= output.ends_conversation;
            self.add(output.answering(call)).await;
        }
    }

    /// Checks the turn limit, compacts if needed, and adds the notes that the model needs before its
    /// next turn.
    async fn prepare_turn(&mut self) -> Result<(), Fault> {
        let (limit, turns) = (self.conversation.max_turns, self.conversation.progress.turns);
        let left = limit.saturating_sub(turns);
        if left == 0 {
            return Err(Fault::new(FaultKind::Watchdog, format!("the agent gave no answer within its {limit} turns"))
                .hint("split the step, or raise `maxTurns` in its agent file or `limits.max_turns` in the settings"));
        }
        let last_turn = self
            .conversation
            .messages
            .iter()
            .rev()
            .find(|message| !matches!(message, Message::Tool(_)));
        let was_cut_off =
            matches!(last_turn, Some(Message::Assistant(Turn { truncated: true, .. })));
        if compaction::is_due(self.conversation, self.tokens, self.model) {
            self.compact().await?;
        }
        if was_cut_off {
            self.add_note(NoteKind::CutOff, CUT_OFF).await;
        }
        if turns > 0 && left <= limit.div_ceil(10).min(3) {
            self.add_note(NoteKind::WrapUp, WRAP_UP).await;
        }
        Ok(())
    }

    /// Asks for the next turn. If the provider says that it does not fit, compacts and asks once more.
    async fn next_turn(&mut self) -> Result<Completion, Fault> {
        match self.send_conversation().await {
            Err(fault)
                if fault.kind == FaultKind::ContextOverflow
                    && compaction::can_help(self.conversation) =>
            {
                self.compact().await?;
                self.send_conversation().await
            }
            answer => answer,
        }
    }

    async fn send_conversation(&mut self) -> Result<Completion, Fault> {
        let Conversation { route, system, messages, .. } = &*self.conversation;
        let request = Request {
            system,
            messages,
            tools: self.tools.specs(),
            thinking: route.thinking,
            listener: Some(self.host),
        };
        send(self.source, self.model, request, self.flow, self.host).await
    }

    async fn compact(&mut self) -> Result<(), Fault> {
        let compaction = Compaction::new(self.conversation, self.tokens, self.model);
        let question = compaction.question();
        let request = Request {
            system: compaction::SYSTEM,
            messages: &question,
            tools: &[],
            thinking: None,
            listener: Some(self.host),
        };
        let summary = match send(self.source, self.model, request, self.flow, self.host).await {
            Ok(Completion { turn, usage }) => {
                self.host.emit(AttemptEvent::Spent(usage)).await;
                turn.text()
            }
            // The digest that code makes is a poorer summary, but it cannot fail.
            Err(Fault { kind: FaultKind::ContextOverflow | FaultKind::Refused, .. }) => {
                String::new()
            }
            Err(fault) => return Err(fault),
        };
        let messages = compaction.finish(&summary);
        self.flow = self.conversation.replace(CompactionReason::Summary, messages, self.host).await;
        self.tokens = compaction::size(self.conversation);
        Ok(())
    }

    /// Adds a note, unless an earlier attempt added it and got no further.
    async fn add_note(&mut self, kind: NoteKind, text: &str) {
        let last = self.conversation.messages.last();
        if !matches!(last, Some(Message::Note { kind: last_kind, .. }) if *last_kind == kind) {
            self.add(kind.saying(text)).await;
        }
    }

    async fn add(&mut self, message: Message) {
        self.tokens = self.tokens.saturating_add(estimate::messages(slice::from_ref(&message)));
        self.flow = self.conversation.add(message, None, self.host).await;
    }

    async fn add_turn(&mut self, turn: Turn, usage: Usage) {
        self.tokens = usage.tokens.total();
        self.flow = self.conversation.add(Message::Assistant(turn), Some(usage), self.host).await;
    }
}

/// Every request passes here, so that none is sent past a limit or goes unaccounted for.
async fn send(
    source: &mut impl TurnSource,
    model: &Model,
    request: Request<'_>,
    flow: Flow,
    host: &dyn Host,
) -> Result<Completion, Fault> {
    flow.may_spend()?;
    match source.next_turn(model, request).await {
        Ok(completion) => Ok(completion),
        Err(Failure { fault, usage }) => {
            if usage.tokens.total() > 0 {
                host.emit(AttemptEvent::Spent(usage)).await;
            }
            Err(fault)
        }
    }
}
