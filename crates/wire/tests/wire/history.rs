use muleteer_core::{Block, Message, Part, ToolCall, Turn};
use muleteer_wire::portable_history;
use serde_json::{Value, json};

use crate::{result, user};

fn turn(blocks: Vec<Block>) -> Message {
    Message::Assistant(Turn { model: "acme/small".into(), blocks, truncated: false })
}

fn call(id: &str, name: &str, arguments: Value) -> Block {
    Block::Call(ToolCall { id: id.into(), name: name.into(), arguments, opaque: Value::Null })
}

fn text(text: &str) -> Vec<Part> {
    vec![Part::Text(text.into())]
}

#[test]
fn a_portable_history_holds_nothing_that_a_provider_refuses() {
    let thinking = Block::Thinking { text: "Hm.".into(), opaque: Value::Null };
    let transcript = [
        user("go"),
        turn(vec![Block::Text(" ".into())]),
        user("please"),
        turn(vec![thinking, call("a|1", "ls", json!({ "n": 1 })), call("b", "r.m", json!("{"))]),
        result("a|1", text("done"), false),
    ];
    let expected = [
        user("go\n\nplease"),
        turn(vec![call("call00000", "ls", json!({ "n": 1 })), call("call00001", "r_m", json!({}))]),
        result("call00000", text("done"), false),
        result("call00001", text("This call has no result."), true),
    ];
    assert_eq!(portable_history(&transcript), expected);
}
