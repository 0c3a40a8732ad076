//! A transcript, made fit for any program to send to any model.

use std::collections::HashMap;

use muleteer_core::{Block, Message, ToolCall, ToolResult, Turn};
use serde_json::{Value, json};

/// Leaves thinking out, since providers refuse it once anything before it has changed, and gives
/// each call an id that is unique and that the strictest provider accepts.
pub(super) fn fit(messages: &[Message]) -> Vec<Message> {
    let mut ids = HashMap::new();
    let mut calls = 0;
    let mut fitted = Vec::new();
    for message in messages {
        match message {
            Message::User(text) | Message::Note { text, .. } => match fitted.last_mut() {
                Some(Message::User(earlier)) => *earlier += &format!("\n\n{text}"),
                _ => fitted.push(Message::User(text.clone())),
            },
            Message::Tool(result) => fitted.extend(
                ids.remove(&result.call)
                    .map(|call| Message::Tool(ToolResult { call, ..result.clone() })),
            ),
            Message::Assistant(turn) => {
                let blocks = turn.blocks.iter().filter_map(|block| match block {
                    Block::Text(text) if !text.trim().is_empty() => Some(block.clone()),
                    Block::Text(_) | Block::Thinking { .. } => None,
                    Block::Call(call) => {
                        calls += 1;
                        let id = format!("c{calls:08}");
                        ids.insert(&call.id, id.clone());
                        Some(Block::Call(fit_call(call, id)))
                    }
                });
                let blocks: Vec<Block> = blocks.collect();
                if !blocks.is_empty() {
                    let model = turn.model.clone();
                    fitted.push(Message::Assistant(Turn { model, blocks, truncated: false }));
                }
            }
        }
    }
    fitted
}

fn fit_call(call: &ToolCall, id: String) -> ToolCall {
    let name = call.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let arguments = if call.arguments.is_object() { call.arguments.clone() } else { json!({}) };
    ToolCall { id, name, arguments, opaque: Value::Null }
}
