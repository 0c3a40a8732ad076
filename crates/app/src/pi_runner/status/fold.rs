//! What the status file says of each step beyond the run's view: its times and its tool calls.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Block, Event, Message, Record, StepId, Turn, Usage};
use muleteer_journal::RunView;

pub(super) struct StatusFold {
    pub(super) view: RunView,
    /// For the steps that this pass has attempted.
    pub(super) activity: HashMap<StepId, StepActivity>,
}

#[derive(Default)]
pub(super) struct StepActivity {
    pub(super) events: usize,
    pub(super) last_event_at: Timestamp,
    pub(super) last_event: &'static str,
    /// The last event was the first message of a new conversation.
    pub(super) has_just_opened: bool,
    is_about_to_open: bool,
    pub(super) attempts: Vec<Span>,
    pub(super) turns: Vec<Span>,
    pub(super) tools: Vec<ToolUse>,
    pub(super) text_chars: usize,
    pub(super) thinking_chars: usize,
    pub(super) thoughts: usize,
    pub(super) was_escalated: bool,
    /// Without duplicates.
    pub(super) warnings: Vec<String>,
    /// The files that the step changed and does not own.
    pub(super) trespassed: Vec<String>,
}

/// A stretch of time, and what was used in it.
pub(super) struct Span {
    pub(super) from: Timestamp,
    pub(super) to: Timestamp,
    pub(super) usage: Usage,
}

pub(super) struct ToolUse {
    call: String,
    pub(super) name: String,
    pub(super) from: Timestamp,
    /// Absent until the call has a result.
    pub(super) to: Option<Timestamp>,
}

impl StatusFold {
    /// The fold at the start of a new pass. `view` holds the earlier passes.
    pub(super) fn after(mut view: RunView) -> Self {
        view.apply(&Record { at: Timestamp::now(), event: Event::PassStarted { rollout: None } });
        Self { view, activity: HashMap::new() }
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.view.apply(record);
        if let Event::AttemptStarted { step, .. } = &record.event {
            self.activity.entry(step.clone()).or_default();
        }
        if let Some(activity) = record.event.step().and_then(|step| self.activity.get_mut(step)) {
            activity.apply(record);
        }
    }
}

impl StepActivity {
    /// How often each tool was called.
    pub(super) fn breakdown(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.tools.iter().for_each(|tool| *counts.entry(tool.name.as_str()).or_default() += 1);
        counts
    }

    /// The tool that the step is waiting for.
    pub(super) fn current_tool(&self) -> Option<&str> {
        self.tools.iter().find(|tool| tool.to.is_none()).map(|tool| tool.name.as_str())
    }

    fn apply(&mut self, Record { at, event }: &Record) {
        self.has_just_opened = false;
        match event {
            Event::AttemptStarted { continues, .. } => {
                self.attempts.push(Span { from: *at, to: *at, usage: Usage::default() });
                (self.is_about_to_open, self.last_event) = (!continues, "agent_start");
            }
            Event::Progress { event: AttemptEvent::Trespassed(paths), .. } => {
                return self.trespassed.clone_from(paths);
            }
            Event::Progress { event: AttemptEvent::Warning(warning), .. } => {
                if !self.warnings.contains(warning) {
                    self.warnings.push(warning.clone());
                }
                return;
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
                self.turns.push(Span { from: self.last_event_at, to: at, usage: event.usage() });
                self.add_turn(at, turn);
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

    fn add_turn(&mut self, at: Timestamp, turn: &Turn) {
        for block in turn.blocks.iter().filter(|block| !muleteer_wire::is_message_head(block)) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_has_its_own_warnings_and_no_notice_that_only_reads_like_one() {
        let step = StepId("a".into());
        let mut fold = StatusFold::after(RunView::default());
        fold.activity.insert(step.clone(), StepActivity::default());
        let warning =
            Event::Progress { step: step.clone(), event: AttemptEvent::Warning("real".into()) };
        for event in [warning.clone(), Event::Notice("step a: other".into()), warning] {
            fold.apply(&Record { at: Timestamp::UNIX_EPOCH, event });
        }
        assert_eq!(fold.activity[&step].warnings, ["real"]);
    }
}
