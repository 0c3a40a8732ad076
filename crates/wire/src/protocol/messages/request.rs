//! Encodes a request.

use muleteer_core::{Model, Thinking};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{REDACTED, SIGNATURE};
use crate::family::Family;
use crate::history::{Call, History, ResultPart, Round, TurnBlock};
use crate::protocol::CacheControl;
use crate::{Request, estimate};

/// The smallest thinking budget that the protocol allows.
const MIN_BUDGET: u64 = 1_024;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<ThinkingMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ThinkingMode {
    Disabled,
    Enabled {
        budget_tokens: u64,
    },
    Adaptive {
        #[serde(skip_serializing_if = "Option::is_none")]
        display: Option<&'static str>,
    },
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Thinking,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    eager_input_streaming: bool,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Content<'a>>,
}

#[derive(Serialize)]
struct Content<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a Map<String, Value> },
    ToolResult { tool_use_id: &'a str, content: Vec<Block<'a>>, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
}

pub(super) fn encode(
    model: &Model,
    request: Request<'_>,
    history: &History<'_>,
) -> serde_json::Result<Vec<u8>> {
    let family = history.family;
    let mut messages = Vec::with_capacity(history.rounds.len() * 2);
    for (index, round) in history.rounds.iter().enumerate() {
        if index > 0 {
            let blocks = round.blocks.iter().filter_map(|block| encode_block(block, family));
            messages.push(Message { role: "assistant", content: content(blocks, false) });
        }
        let answers =
            round.calls().map(result).chain(round.texts.iter().map(|text| Block::Text { text }));
        messages.push(Message {
            role: "user",
            content: content(answers, history.is_breakpoint(index)),
        });
    }

    let max_tokens = estimate::output_limit(
        model.max_output_tokens.unwrap_or(usual_max_tokens(family)),
        model,
        request,
    );
    let level = request.thinking.and_then(|asked| family.level(model, asked, &Thinking::ALL));
    let display = request.objections.displays_thinking(model).then_some("summarized");
    let thinking = match level {
        Some(level) => thinking_mode(level, display, max_tokens, history),
        None => (request.objections.displays_unasked_thinking(model))
            .then_some(ThinkingMode::Adaptive { display }),
    };
    let eager_input_streaming = request.objections.streams_arguments(model);
    let effort = level.filter(|_| matches!(thinking, Some(ThinkingMode::Adaptive { .. })));
    let system =
        Some(Block::Text { text: request.system }).filter(|_| !request.system.trim().is_empty());
    let tools = request.tools.iter();
    serde_json::to_vec(&Body {
        model: &model.id,
        max_tokens,
        stream: true,
        thinking,
        output_config: effort.map(|effort| OutputConfig { effort }),
        // Tools precede the system prompt in the cache, so this breakpoint lets steps of one kind share
        // both.
        system: content(system, true),
        tools: tools
            .map(|tool| Tool {
                name: &tool.name,
                description: &tool.description,
                input_schema: &tool.parameters,
                eager_input_streaming,
            })
            .collect(),
        messages,
    })
}

fn content<'a>(blocks: impl IntoIterator<Item = Block<'a>>, breakpoint: bool) -> Vec<Content<'a>> {
    let mut content: Vec<_> =
        blocks.into_iter().map(|block| Content { block, cache_control: None }).collect();
    if let Some(last) = content.last_mut().filter(|_| breakpoint) {
        last.cache_control = Some(CacheControl::Ephemeral);
    }
    content
}

fn encode_block<'a>(block: &'a TurnBlock<'_>, family: Family) -> Option<Block<'a>> {
    match block {
        TurnBlock::Text(text) => Some(Block::Text { text }),
        TurnBlock::Call(call) => {
            Some(Block::ToolUse { id: &call.id, name: &call.name, input: &call.arguments })
        }
        TurnBlock::Thinking { text, opaque } => {
            match (opaque[REDACTED].as_str(), opaque[SIGNATURE].as_str()?) {
                (Some(data), _) => Some(Block::RedactedThinking { data }),
                // Claude refuses an unsigned thought. Other models sign none, and still want theirs back.
                (None, "") if family.is_claude() => None,
                (None, signature) => Some(Block::Thinking { thinking: text, signature }),
            }
        }
    }
}

fn result<'a>(call: &'a Call<'_>) -> Block<'a> {
    let content = call.result().into_iter().map(|part| match part {
        ResultPart::Text(text) => Block::Text { text },
        ResultPart::Image { media_type, data } => {
            Block::Image { source: Source::Base64 { media_type, data } }
        }
    });
    Block::ToolResult { tool_use_id: &call.id, content: content.collect(), is_error: call.failed() }
}

/// The protocol requires a limit. Other vendors' servers are built for Claude Code, which asks for
/// 32,000.
fn usual_max_tokens(family: Family) -> u64 {
    match family {
        Family::Claude { version: (3, ..5), .. } => 4_096,
        Family::Claude { version: (3, ..7), .. } => 8_192,
        family if family.is_claude_since((4, 6)) => 64_000,
        _ => 32_000,
    }
}

fn thinking_mode(
    level: Thinking,
    display: Option<&'static str>,
    max_tokens: u64,
    history: &History<'_>,
) -> Option<ThinkingMode> {
    let family = history.family;
    let budget = match level {
        // Before version 5, Claude thinks only when it is asked to.
        Thinking::Off => return family.is_claude_since((5, 0)).then_some(ThinkingMode::Disabled),
        _ if family.thinks_adaptively() => return Some(ThinkingMode::Adaptive { display }),
        Thinking::Minimal => MIN_BUDGET,
        Thinking::Low => 2_048,
        Thinking::Medium => 8_192,
        Thinking::High => 16_384,
        Thinking::Xhigh => 24_000,
        Thinking::Max => 48_000,
    };
    // The budget comes out of `max_tokens`, and the answer needs room too.
    let budget_tokens = budget.min(max_tokens / 4 * 3);
    (budget_tokens >= MIN_BUDGET && may_think(history))
        .then_some(ThinkingMode::Enabled { budget_tokens })
}

/// With a budget, the tool loop in progress must have opened with a thought, which another model's did not.
fn may_think(history: &History<'_>) -> bool {
    let opens_with_thought = |round: &Round<'_>| {
        let first = round.blocks.iter().find_map(|block| encode_block(block, history.family));
        matches!(first, Some(Block::Thinking { .. } | Block::RedactedThinking { .. }))
    };
    history
        .rounds
        .iter()
        .rev()
        .take_while(|round| round.has_calls())
        .last()
        .is_none_or(opens_with_thought)
}
