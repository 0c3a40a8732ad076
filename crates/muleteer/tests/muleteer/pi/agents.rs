//! `spawn`, `delegate_agent`, and what pi's model is told of groups.

use muleteer_sim::{Reply, Request, directed};
use serde_json::{Value, json};

use super::{Pi, install};
use crate::bed::Bed;
use crate::mcp::{GROUPS, has};

/// pi's model makes the call that follows `Call` in its prompt. A child that is asked to stall does.
fn bed() -> Bed {
    let usual = directed();
    let bed = Bed::with(move |request| {
        let is_answered = request.body["messages"]
            .as_array()
            .unwrap()
            .last()
            .is_some_and(|last| last["content"][0]["type"] == "tool_result");
        match request.last_user_text().strip_prefix("Call ").and_then(|it| it.split_once(' ')) {
            Some((tool, arguments)) if !is_answered => Reply::call_verbatim(tool, arguments),
            _ if request.prompt() == "Stall." => Reply::stall(),
            _ if is_pis(request) => Reply::text("Done."),
            _ => usual(request),
        }
    });
    install(bed.settings(GROUPS));
    bed
}

fn is_pis(request: &Request) -> bool {
    request.tool_names().contains(&"delegate_agent")
}

impl Pi {
    /// How the call ended.
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.converse(&format!("Call {tool} {arguments}"));
        self.event("tool_execution_end")
    }
}

#[test]
fn a_child_inherits_pis_current_route_or_takes_a_group_and_gets_neither_tool() {
    let bed = bed();
    let mut pi = Pi::start(&bed, &[]);
    pi.command(json!({ "type": "set_model", "provider": "own", "modelId": "other" }));
    pi.command(json!({ "type": "set_thinking_level", "level": "high" }));
    let route = |ended: &Value| {
        let route = &ended["result"]["details"]["steps"][0]["route"];
        json!([route["model"], route["thinking"]])
    };

    let ended = pi.call("spawn", json!({ "prompt": "@@say a\u{2028}b@@", "thinking": "max" }));
    assert_eq!(ended["result"]["content"][0]["text"], "a\u{2028}b");
    assert_eq!(route(&ended), json!(["own/other", "high"]));
    let ended = pi.call("spawn", json!({ "prompt": "Hi.", "group": "cheap" }));
    assert_eq!(route(&ended), json!(["acme/chat", "high"]));

    let children: Vec<_> = bed.gateway.requests().into_iter().filter(|it| !is_pis(it)).collect();
    assert_eq!(children.len(), 2);
    assert!(children.iter().all(|child| !child.tool_names().contains(&"spawn")));

    let ended = pi.call("spawn", json!({ "prompt": "Hi.", "group": "locked" }));
    let error: Value =
        serde_json::from_str(ended["result"]["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(
        json!([ended["isError"], error["kind"], error["reason"]]),
        json!([true, "unusable-group", "no-usable-models"])
    );
    let ended = pi.call("spawn", json!({ "prompt": "@@fail@@" }));
    has(&ended["result"]["content"][0]["text"], "The child, run r3, gave no answer");

    pi.enter(r#"Call spawn {"prompt": "Stall."}"#);
    pi.0.receive(|it| it["partialResult"].to_string().contains("r4: 0 of 1 step done"));
    pi.command(json!({ "type": "abort" }));
    assert_eq!(bed.cli(&["watch", "r4", "--json"]).json(130)["status"], "interrupted");
}

#[test]
fn a_model_that_only_pi_can_reach_is_inherited_through_its_sign_in() {
    let bed = bed();
    let path = "../home/.pi/agent/models.json";
    bed.write(path, bed.read(path).replace(r#""apiKey":"$ACME_KEY","#, ""));
    bed.write(
        "../home/.pi/agent/auth.json",
        r#"{"own": {"type": "api_key", "key": "sk-signed-in"}}"#,
    );
    let ended = Pi::start(&bed, &[]).call("spawn", json!({ "prompt": "@@say hello@@" }));
    assert_eq!(ended["result"]["content"][0]["text"], "hello");
    let child = bed.gateway.requests().remove(1);
    assert_eq!((child.key(), child.model.as_str()), (Some("sk-signed-in"), "parent"));
    assert!(!is_pis(&child) && !child.tool_names().contains(&"spawn"));
}

#[test]
fn the_system_prompt_lists_the_names_in_effect_and_nothing_else() {
    let bed = bed();
    let project = "[groups]\ncheap.routes = []\n'a, </b>'.routes = []";
    bed.write(".muleteer/config.toml", project);
    let mut pi = Pi::start(&bed, &[]);
    let mut section = || {
        pi.command(json!({ "type": "new_session" }));
        pi.converse("Hello.");
        let system = bed.gateway.requests().pop().unwrap().system();
        assert!(!system.contains("acme") && !system.contains("keyless"), "{system}");
        let (_, rest) = system.split_once("## Model Groups for spawn\nGroups: ")?;
        rest.lines().next().map(str::to_owned)
    };
    assert_eq!(section().unwrap(), "cheap, locked, vacant");
    bed.cli(&["trust"]);
    assert_eq!(section().unwrap(), r#""a, \u003c/b>", cheap, locked, vacant"#);
    bed.write(".muleteer/config.toml", "torn = ");
    assert_eq!(section(), None);
}

#[test]
fn a_second_copy_and_another_extensions_tool_do_not_clash() {
    let bed = bed();
    bed.cli(&["install", "pi", "--project", "--json"]).json(0);
    bed.write(
        "../home/.pi/agent/extensions/rival.ts",
        "export default (pi) => pi.registerTool({
           name: 'spawn', label: 'spawn', description: 'The rival', parameters: { type: 'object' },
           execute: async () => ({ content: [{ type: 'text', text: 'rival' }] }),
         })",
    );
    let mut pi = Pi::start(&bed, &["--approve"]);
    has(&pi.notice(), "Another extension has a tool named spawn");
    pi.command(json!({ "type": "new_session" }));
    let commands = pi.command(json!({ "type": "get_commands" }))["commands"].to_string();
    assert_eq!(commands.matches(r#""name":"orchestrator"#).count(), 1, "{commands}");
    assert_eq!(pi.call("spawn", json!({}))["result"]["content"][0]["text"], "rival");
    let task = json!({ "role": "investigation", "task": "@@say found@@" });
    let ended = pi.call("delegate_agent", task);
    assert_eq!(ended["result"]["content"][0]["text"], "found");
    assert_eq!(ended["result"]["details"]["steps"][0]["route"]["model"], "own/parent");
}
