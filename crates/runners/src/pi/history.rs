//! Writes a transcript as pi's messages.

use std::collections::HashMap;

use muleteer_core::{Block, Message};
use serde_json::{Value, json};

use crate::external::content;

pub(super) fn messages(messages: &[Message]) -> Value {
    let mut tools = HashMap::new();
    let translated = messages.iter().map(|message| match message {
        Message::User(text) | Message::Note { text, .. } => json!({ "role": "user", "content": text, "timestamp": 0 }),
        Message::Assistant(turn) => {
            tools = turn.calls().map(|call| (&call.id, &call.name)).collect();
            let content: Value = turn.blocks.iter().filter_map(block).collect();
            json!({
                "role": "assistant", "content": content, "timestamp": 0,
                "api": "earlier", "provider": "earlier", "model": turn.model,
                "stopReason": if tools.is_empty() { "stop" } else { "toolUse" },
                "usage": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0 },
            })
        }
        Message::Tool(result) => json!({
            "role": "toolResult", "content": content(result), "timestamp": 0,
            "toolCallId": result.call, "toolName": tools.get(&result.call), "isError": result.is_error,
        }),
    });
    translated.collect()
}

fn block(block: &Block) -> Option<Value> {
    match block {
        Block::Text(text) => Some(json!({ "type": "text", "text": text })),
        Block::Call(call) => Some(json!({
            "type": "toolCall", "id": call.id, "name": call.name, "arguments": call.arguments,
        })),
        Block::Thinking { .. } => None,
    }
}
