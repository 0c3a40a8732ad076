//! What the status file says of each step beyond the run's view: its times and its tool calls.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Block, Event, Message, Record, StepId, Turn, Usage};
use muleteer_journal::RunView;

pub(super) struct Fold {
    pub(super) view: RunView,
    /// For the steps that this pass has attempted.
    pub(super) details: HashMap<StepId, Details>,
}

#[derive(Default)]
pub(super) struct Details {
    pub(super) events: usize,
    pub(super) last_event_at: Timestamp,
    pub(super) last_event: &'static str,
    /// The last event was the first message of a new conversation.
    pub(super) has_just_opened: bool,
    is_about_to_open: bool,
    pub(super) attempts: Vec<Spell>,
    pub(super) turns: Vec<Spell>,
    pub(super) tools: Vec<ToolUse>,
    pub(super) text_chars: usize,
    pub(super) thinking_chars: usize,
    pub(super) thoughts: usize,
    pub(super) was_escalated: bool,
    /// The run's notices about it.
    pub(super) notices: Vec<String>,
    /// The files that it changed and does not own.
    pub(super) trespassed: Vec<String>,
}

/// A stretch of time, and what was used in it.
pub(super) struct Spell {
    pub(super) from: Timestamp,
    pub(super) to: Timestamp,
    pub(super) usage: Usage,
}

pub(super) struct ToolUse {
    call: String,
    pub(super) name: String,
    pub(super) from: Timestamp,
    /// Absent until it has a result.
    pub(super) to: Option<Timestamp>,
}

impl Fold {
    /// A pass that is about to begin, after those that made `view`.
    pub(super) fn after(mut view: RunView) -> Self {
        view.apply(&Record { at: Timestamp::now(), event: Event::PassStarted { rollout: None } });
        Self { view, details: HashMap::new() }
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.view.apply(record);
        if let Event::AttemptStarted { step, .. } = &record.event {
            self.details.entry(step.clone()).or_default();
        }
        if let Event::Notice(notice) = &record.event
            && let Some((step, remark)) =
                notice.strip_prefix("step ").and_then(|rest| rest.split_once(": "))
            && let Some((_, details)) = self.details.iter_mut().find(|(id, _)| &*id.0 == step)
        {
            details.notices.push(remark.to_owned());
        }
        if let Some(details) = record.event.step().and_then(|step| self.details.get_mut(step)) {
            details.apply(record);
        }
    }
}

impl Details {
    /// How often each tool was called.
    pub(super) fn breakdown(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.tools.iter().for_each(|tool| *counts.entry(tool.name.as_str()).or_default() += 1);
        counts
    }

    /// The tool that it is waiting for.
    pub(super) fn current_tool(&self) -> Option<&str> {
        self.tools.iter().find(|tool| tool.to.is_none()).map(|tool| tool.name.as_str())
    }

    fn apply(&mut self, Record { at, event }: &Record) {
        self.has_just_opened = false;
        match event {
            Event::AttemptStarted { continues, .. } => {
                self.attempts.push(Spell { from: *at, to: *at, usage: Usage::default() });
                (self.is_about_to_open, self.last_event) = (!continues, "agent_start");
            }
            Event::Progress { event: AttemptEvent::Trespassed(paths), .. } => {
                return self.trespassed.clone_from(paths);
            }
            Event::Progress { event, .. } => self.progress(*at, event),
            Event::AttemptEnded { .. } => {
                self.tools.iter_mut().for_each(|tool| tool.to = tool.to.or(Some(*at)));
                self.last_event = "agent_end";
            }
            Event::StepEscalated { .. } => self.was_escalated = true,
            _ => return,
        }
        self.attempts.last_mut().into_iter().for_each(|attempt| attempt.to = *at);
        self.events += 1;
        self.last_event_at = *at;
    }

    fn progress(&mut self, at: Timestamp, event: &AttemptEvent) {
        self.attempts.last_mut().into_iter().for_each(|attempt| attempt.usage += event.usage());
        self.last_event = match event {
            AttemptEvent::Said { message: Message::User(_) | Message::Note { .. }, .. } => {
                self.has_just_opened = std::mem::take(&mut self.is_about_to_open);
                "turn_start"
            }
            AttemptEvent::Said { message: Message::Assistant(turn), .. } => {
                self.turns.push(Spell { from: self.last_event_at, to: at, usage: event.usage() });
                self.hear(at, turn);
                "message_end"
            }
            AttemptEvent::Said { message: Message::Tool(result), .. } => {
                let tool = self.tools.iter_mut().rfind(|tool| tool.call == result.call);
                tool.into_iter().for_each(|tool| tool.to = Some(at));
                "tool_execution_end"
            }
            AttemptEvent::ToolStarted { .. } => "tool_execution_start",
            _ => self.last_event,
        };
    }

    fn hear(&mut self, at: Timestamp, turn: &Turn) {
        for block in &turn.blocks {
            match block {
                Block::Text(text) => self.text_chars += text.chars().count(),
                Block::Thinking { text, .. } => {
                    self.thinking_chars += text.chars().count();
                    self.thoughts += 1;
                }
                Block::Call(call) => self.tools.push(ToolUse {
                    call: call.id.clone(),
                    name: call.name.clone(),
                    from: at,
                    to: None,
                }),
            }
        }
    }
}
