//! Reads pi's output.

use std::collections::HashMap;

use muleteer_core::{Block, Tokens, ToolCall};
use serde_json::Value;

use crate::external::{Event, Reader, Report, Said, arguments, tokens};

const USAGE: [&str; 4] = ["input", "output", "cacheRead", "cacheWrite"];

#[derive(Default)]
pub(super) struct Events {
    /// Each call's arguments as the model wrote them, by the block's place. pi mends broken JSON by guessing.
    written: HashMap<u64, String>,
    unfinished: Tokens,
}

impl Reader for Events {
    fn read(&mut self, line: &Value) -> Option<Event> {
        let message = &line["message"];
        match (line["type"].as_str()?, message["role"].as_str()) {
            ("message_update", _) => {
                let update = &line["assistantMessageEvent"];
                if let (Some(place), Some(more)) =
                    (update["contentIndex"].as_u64(), update["delta"].as_str())
                    && update["type"] == "toolcall_delta"
                {
                    self.written.entry(place).or_default().push_str(more);
                }
                let words = update["delta"].as_str().filter(|_| update["type"] != "toolcall_delta");
                Some(words.map_or(Event::Progress, |words| Event::Piece(words.to_owned())))
            }
            ("message_end", Some("assistant")) => Some(self.turn(message)),
            ("message_end", Some("toolResult")) => {
                Some(Event::Answered(message["toolCallId"].as_str()?.to_owned()))
            }
            ("agent_settled", _) => Some(Event::Settled),
            _ => None,
        }
    }

    fn unfinished(&self) -> Tokens {
        self.unfinished
    }
}

impl Events {
    fn turn(&mut self, message: &Value) -> Event {
        let tokens = tokens(Tokens::default(), &message["usage"], USAGE);
        let written = std::mem::take(&mut self.written);
        let truncated = match message["stopReason"].as_str() {
            Some("stop" | "toolUse") => false,
            Some("length") => true,
            _ => {
                self.unfinished = tokens;
                return Event::Failed(report(message["errorMessage"].as_str()));
            }
        };
        let content = message["content"].as_array().into_iter().flatten();
        let blocks =
            content.zip(0..).filter_map(|(content, place)| block(content, written.get(&place)));
        Event::Turn(Said { blocks: blocks.collect(), tokens, truncated })
    }
}

/// pi puts the HTTP status, where there was one, before the provider's error.
fn report(words: Option<&str>) -> Report {
    let words = words.unwrap_or("it gave no reason");
    let headed =
        words.split_once([' ', ':']).and_then(|(status, body)| Some((status.parse().ok()?, body)));
    let body = headed.map_or(words, |(_, body)| body).trim().to_owned();
    Report { status: headed.map(|(status, _)| status), body, ..Report::default() }
}

fn block(content: &Value, written: Option<&String>) -> Option<Block> {
    let field = |name: &str| content[name].as_str().unwrap_or_default().to_owned();
    match content["type"].as_str()? {
        "text" => Some(Block::Text(field("text"))),
        "thinking" => Some(Block::Thinking { text: field("thinking"), opaque: Value::Null }),
        "toolCall" => Some(Block::Call(ToolCall {
            id: field("id"),
            name: field("name"),
            arguments: (written.filter(|written| !written.trim().is_empty()))
                .map_or_else(|| content["arguments"].clone(), |written| arguments(written)),
            opaque: Value::Null,
        })),
        _ => None,
    }
}
