//! A transcript as a session that Claude Code can resume.

use jiff::Timestamp;
use muleteer_core::{Block, Message, Part};
use serde_json::{Value, json};

use super::TOOL_PREFIX;

/// What belongs in the session, and the prompt that Claude Code needs in order to go on from it.
pub(super) fn split(messages: &[Message]) -> (&[Message], &str) {
    match messages {
        [earlier @ .., Message::User(prompt)] => (earlier, prompt),
        _ => (messages, "Continue."),
    }
}

/// The id of the last record of [`session`].
pub(super) fn last_record(messages: &[Message]) -> String {
    uuid(sides(messages).count().saturating_sub(1))
}

/// A chain of records, one for each time that a side speaks.
pub(super) fn session(messages: &[Message]) -> String {
    let now = Timestamp::now();
    let record = |(place, side): (usize, &[Message])| {
        let content: Vec<Value> = side.iter().flat_map(blocks).collect();
        let message = match side {
            [Message::Assistant(turn), ..] => json!({
                "role": "assistant", "id": format!("msg_{place}"), "model": turn.model, "content": content,
            }),
            _ => json!({ "role": "user", "content": content }),
        };
        let record = json!({
            "type": message["role"],
            "uuid": uuid(place),
            "parentUuid": place.checked_sub(1).map(uuid),
            "timestamp": format!("{now:.3}"),
            "message": message,
        });
        format!("{record}\n")
    };
    sides(messages).enumerate().map(record).collect()
}

fn sides(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    let is_turn = |message: &Message| matches!(message, Message::Assistant(_));
    messages.chunk_by(move |a, b| is_turn(a) == is_turn(b))
}

fn uuid(place: usize) -> String {
    format!("00000000-0000-4000-8000-{place:012}")
}

fn blocks(message: &Message) -> Vec<Value> {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let of_block = |block: &Block| match block {
        Block::Text(words) => Some(text(words)),
        Block::Call(call) => Some(json!({
            "type": "tool_use", "id": call.id, "name": format!("{TOOL_PREFIX}{}", call.name), "input": call.arguments,
        })),
        Block::Thinking { .. } => None,
    };
    let of_part = |part: &Part| match part {
        Part::Text(words) => (!words.is_empty()).then(|| text(words)),
        Part::Image { media_type, data } => Some(json!({
            "type": "image", "source": { "type": "base64", "media_type": media_type, "data": data },
        })),
    };
    match message {
        Message::User(words) | Message::Note { text: words, .. } => vec![text(words)],
        Message::Assistant(turn) => turn.blocks.iter().filter_map(of_block).collect(),
        Message::Tool(result) => {
            let content: Value = result.content.iter().filter_map(of_part).collect();
            vec![json!({
                "type": "tool_result", "tool_use_id": result.call, "content": content, "is_error": result.is_error,
            })]
        }
    }
}
