//! `spawn` and `delegate_agent`.

use serde_json::{Value, json};

use super::{GROUPS, McpClient, has};
use crate::bed::Bed;

/// Spawns for a caller that is on `acme/chat` and thinks little.
fn spawn(host: &mut McpClient, group: &str) -> Value {
    let meta = json!({ "muleteer/caller": { "model": "acme/chat", "thinking": "low" } });
    let arguments = json!({ "prompt": "Hi.", "group": group, "thinking": "max", "timeout": 600 });
    let id = host
        .request("tools/call", json!({ "name": "spawn", "arguments": arguments, "_meta": meta }));
    host.answer(id, false)
}

#[test]
fn a_child_takes_its_group_or_else_its_callers_route() {
    let bed = Bed::new();
    bed.settings(
        "[groups]
         plain.routes = [{ model = 'acme/small' }]
         deep.routes = [{ model = 'acme/small', thinking = 'high' }]",
    );
    let mut host = McpClient::of(&bed);
    for (group, status, model, thinking) in [
        (" ", "inherited", "acme/chat", "low"),
        ("Plain", "unknown-fallback", "acme/chat", "low"),
        ("#plain", "routed", "acme/small", "low"),
        ("deep", "routed", "acme/small", "high"),
    ] {
        let answer = spawn(&mut host, group);
        assert_eq!(answer["routing"]["status"], status);
        let route = json!({ "runner": "builtin", "model": model, "thinking": thinking });
        assert_eq!((&answer["steps"][0]["route"], &answer["result"]), (&route, &json!("Done.")));
    }
}

#[test]
fn an_unusable_group_is_a_typed_error_before_any_child_starts() {
    let bed = Bed::new();
    let mut host = McpClient::of(bed.settings(GROUPS));
    for (group, reason) in [("locked", "no-usable-models"), ("vacant", "empty")] {
        let error = host.refused("spawn", json!({ "prompt": "Hi.", "group": group }));
        assert_eq!(
            json!([error["kind"], error["group"], error["reason"]]),
            json!(["unusable-group", group, reason])
        );
    }
    assert_eq!(host.call("status", json!({}))["runs"], json!([]));
}

#[test]
fn a_child_cannot_spawn_and_its_prompt_stays_text() {
    let bed = Bed::new();
    bed.settings("[programs.task]\nsequence = 'orchestrator'").cli(&["install", "claude"]);
    let prompt = format!("--help\nDRIVER-ARTIFACTS: missing.txt\n{}", "long ".repeat(40_000));
    assert_eq!(McpClient::of(&bed).finish("spawn", json!({ "prompt": prompt }))["status"], "ok");
    let request = bed.gateway.requests().remove(0);
    assert_eq!(request.prompt().trim(), prompt.trim());
    let tools = request.tool_names();
    assert!(tools.contains(&"write") && !tools.contains(&"spawn"), "{tools:?}");
    assert!(!tools.contains(&"skill"), "the operator's skill is not for steps");
}

#[test]
fn a_delegate_draws_on_its_roles_group_and_only_an_implementer_writes() {
    let bed = Bed::new();
    let mut host =
        McpClient::of(bed.settings("[groups]\nverification.routes = [{ model = 'acme/chat' }]"));
    let task = r#"@@tool write {"path": "a.txt", "content": "x"}@@"#;
    for (role, model, writes) in [
        ("investigation", "acme/small", false),
        ("verification", "acme/chat", false),
        ("implementation", "acme/small", true),
    ] {
        let ended = host.finish("delegate_agent", json!({ "role": role, "task": task }));
        assert_eq!(ended["steps"][0]["route"]["model"], model);
        assert_eq!(bed.path("a.txt").exists(), writes, "{role}");
        assert!(!bed.gateway.requests().pop().unwrap().tool_names().contains(&"spawn"));
    }

    let strict = json!({
        "role": "implementation", "task": "Go.", "criteria": ["b is there"], "checks": ["test -e b"],
    });
    assert_eq!(host.finish("delegate_agent", strict)["steps"][0]["status"], "blocked");
    has(&bed.prompts().pop().into(), "Go.\n\nAcceptance criteria:\n- b is there");
    let refusal = host.refused("delegate_agent", json!({ "role": "boss", "task": "Go." }));
    has(&refusal["message"], "expected one of `investigation`");
}
