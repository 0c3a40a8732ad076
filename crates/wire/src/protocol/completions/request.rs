//! Encodes a request.

use std::borrow::Cow;

use muleteer_core::{Model, Thinking};
use serde::Serialize;
use serde_json::{Value, json};

use super::{DETAILS, FIELD};
use crate::family::Family;
use crate::history::{Call, History, ResultPart, Round, TurnBlock};
use crate::protocol::CacheControl;
use crate::protocol::responses::ITEM;
use crate::{Request, estimate};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: Content<'a> },
    User { content: Content<'a> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: &'a str, content: Content<'a> },
}

#[derive(Default, Serialize)]
struct Assistant<'a> {
    content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    /// Every server takes this form, so it is used wherever it will do.
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    ImageUrl {
        image_url: ImageUrl,
    },
}

#[derive(Serialize)]
struct ImageUrl {
    url: String,
}

pub(super) fn encode(
    model: &Model,
    request: Request<'_>,
    history: &History<'_>,
) -> serde_json::Result<Vec<u8>> {
    let family = history.family;
    let served_by = |maker: &str| model.provider == maker || model.base_url.contains(maker);
    // Only Claude needs cache breakpoints, and only gateways like OpenRouter pass them on.
    let caches =
        family.is_claude() && (served_by("openrouter") || model.id.starts_with("anthropic/"));
    let needs_reasoning = request.objections.needs_reasoning(model);
    // A server that has sent the field accepts it, and may demand it of every turn with calls.
    let has_reasoned = history.rounds.iter().flat_map(|round| &round.blocks).any(|block| {
        matches!(block, TurnBlock::Thinking { opaque, .. } if opaque[FIELD] == "reasoning_content")
    });

    let mut messages = Vec::with_capacity(history.rounds.len() * 2 + 1);
    if !request.system.trim().is_empty() {
        messages.push(Message::System { content: content([request.system.into()], caches) });
    }
    for (index, round) in history.rounds.iter().enumerate() {
        if index > 0 {
            let wants_reasoning = needs_reasoning || (has_reasoned && round.has_calls());
            messages.push(Message::Assistant(assistant(round, family, wants_reasoning)?));
        }
        add_answers(&mut messages, round, family, caches && history.is_breakpoint(index));
    }

    // With no known limit none is sent, since the server might refuse a guess.
    let limit = model.max_output_tokens.map(|limit| estimate::output_limit(limit, model, request));
    let uses_new_limit_field =
        matches!(family, Family::Gpt((5.., _)) | Family::OSeries) || served_by("api.openai.com");
    let tools = request.tools.iter();
    serde_json::to_vec(&Body {
        model: &model.id,
        stream: true,
        // Mistral's own server refuses fields that it does not know, and reports usage unasked.
        stream_options: (!served_by("mistral.ai")).then_some(StreamOptions { include_usage: true }),
        max_tokens: limit.filter(|_| !uses_new_limit_field),
        max_completion_tokens: limit.filter(|_| uses_new_limit_field),
        reasoning_effort: effort(request.thinking, model, family),
        tools: tools
            .map(|tool| Tool::Function {
                name: &tool.name,
                description: &tool.description,
                parameters: &tool.parameters,
            })
            .collect(),
        messages,
    })
}

fn effort(asked: Option<Thinking>, model: &Model, family: Family) -> Option<&'static str> {
    use Thinking::{High, Low, Medium, Off};
    // Some models take tools on this protocol only when told not to think, and do think if left to themselves.
    let asked = asked.or((model.thinking_levels.as_deref() == Some(&[Off])).then_some(Off))?;
    let usual: &[Thinking] =
        if family == Family::Mistral { &[] } else { &[Off, Low, Medium, High] };
    match family.level(model, asked, usual)? {
        // Many other servers refuse `none`.
        Off => matches!(family, Family::Gpt(_)).then_some("none"),
        level => Some(level.name()),
    }
}

fn assistant<'a>(
    round: &'a Round<'_>,
    family: Family,
    wants_reasoning: bool,
) -> serde_json::Result<Assistant<'a>> {
    let mut message = Assistant::default();
    let mut texts = Vec::new();
    for block in &round.blocks {
        match block {
            TurnBlock::Text(text) => texts.push(*text),
            TurnBlock::Thinking { text, opaque } => {
                match (opaque.get(DETAILS), opaque[FIELD].as_str()) {
                    (Some(details), _) => message.reasoning_details = Some(details),
                    (None, Some("reasoning_content")) => message.reasoning_content = Some(text),
                    (None, Some("reasoning")) => message.reasoning = Some(text),
                    (None, _) => {}
                }
            }
            TurnBlock::Call(call) => message.tool_calls.push(ToolCall {
                id: &call.id,
                function: Function {
                    name: &call.name,
                    arguments: serde_json::to_string(&call.arguments)?,
                },
                // The model's `api` may have been Responses when it made the call.
                extra_content: (call.opaque.filter(|opaque| opaque.get(ITEM).is_none()))
                    .map(Cow::Borrowed),
            }),
        }
    }
    message.content = (!texts.is_empty()).then(|| joined(&texts));

    // These servers refuse a turn without reasoning or a signature, even if another model took the
    // turn.
    if wants_reasoning {
        message.reasoning_content.get_or_insert(message.reasoning.unwrap_or(" "));
    }
    if let Some(first) = message.tool_calls.first_mut().filter(|_| family == Family::Gemini) {
        let skip_signature = || {
            Cow::Owned(
                json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }),
            )
        };
        first.extra_content.get_or_insert_with(skip_signature);
    }
    Ok(message)
}

/// Adds the round's results, and then what the user says.
fn add_answers<'a>(
    messages: &mut Vec<Message<'a>>,
    round: &'a Round<'_>,
    family: Family,
    breakpoint: bool,
) {
    let mut images = Vec::new();
    let mut calls = round.calls().peekable();
    while let Some(call) = calls.next() {
        let is_last = calls.peek().is_none() && round.texts.is_empty();
        let content = content([result(call, &mut images)], breakpoint && is_last);
        messages.push(Message::Tool { tool_call_id: &call.id, content });
    }

    // Mistral refuses a user's message straight after a tool's.
    if family == Family::Mistral
        && round.has_calls()
        && !(images.is_empty() && round.texts.is_empty())
    {
        messages.push(Message::Assistant(Assistant {
            content: Some("Noted.".into()),
            ..Assistant::default()
        }));
    }
    if !images.is_empty() {
        images.insert(
            0,
            Part::Text {
                text: "The images of those results, in order:".into(),
                cache_control: None,
            },
        );
        messages.push(Message::User { content: Content::Parts(images) });
    }
    if !round.texts.is_empty() {
        messages.push(Message::User {
            content: content(round.texts.iter().map(|text| Cow::from(&**text)), breakpoint),
        });
    }
}

/// A tool's message holds only text, and has no flag for failure.
fn result<'a>(call: &Call<'a>, images: &mut Vec<Part<'a>>) -> Cow<'a, str> {
    let texts = call.result().into_iter().map(|part| match part {
        ResultPart::Text(text) => text,
        ResultPart::Image { media_type, data } => {
            images.push(Part::ImageUrl {
                image_url: ImageUrl { url: format!("data:{media_type};base64,{data}") },
            });
            "[image attached below]"
        }
    });
    let text = joined(&texts.collect::<Vec<_>>());
    if call.failed() { format!("Error: {text}").into() } else { text }
}

fn content<'a>(texts: impl IntoIterator<Item = Cow<'a, str>>, breakpoint: bool) -> Content<'a> {
    let mut parts: Vec<_> =
        texts.into_iter().map(|text| Part::Text { text, cache_control: None }).collect();
    match parts.as_mut_slice() {
        [.., Part::Text { cache_control, .. }] if breakpoint => {
            *cache_control = Some(CacheControl::Ephemeral)
        }
        [Part::Text { text, .. }] => return Content::Text(std::mem::take(text)),
        _ => {}
    }
    Content::Parts(parts)
}

fn joined<'a>(texts: &[&'a str]) -> Cow<'a, str> {
    if let [only] = texts { Cow::Borrowed(only) } else { texts.join("\n").into() }
}
