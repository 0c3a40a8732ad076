//! The tools beyond files and a shell.

mod mcp;
mod skills;
mod spawn;
mod web;
mod write;

use muleteer_sim::Request;
use serde_json::{Value, json};

use crate::bed::{Bed, Ran};

/// A prompt that has the model make `calls`, one in each turn.
fn calling(calls: &[(&str, Value)]) -> String {
    calls.iter().map(|(tool, arguments)| format!("@@tool {tool} {arguments}@@\n")).collect()
}

impl Bed {
    /// Runs a task that makes `calls`.
    fn call(&self, calls: &[(&str, Value)], flags: &[&str]) -> Ran {
        self.cli(&[&["task", &calling(calls), "--json"], flags].concat())
    }

    fn latest(&self) -> Request {
        self.gateway.requests().pop().unwrap()
    }

    /// What the last step's calls gave. A failure starts with `error: `.
    fn results(&self) -> Vec<String> {
        results(&self.latest())
    }

    fn offers(&self, tool: &str) -> bool {
        self.latest().tool_names().contains(&tool)
    }
}

fn results(request: &Request) -> Vec<String> {
    let results = request.tool_results().into_iter();
    results.map(|it| format!("{}{}", if it.is_error { "error: " } else { "" }, it.text)).collect()
}

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[test]
fn a_plain_step_is_offered_only_what_it_can_use() {
    let bed = Bed::new();
    let ran = bed.cli(&["task", "Hello."]);
    assert_eq!(
        bed.latest().tool_names().join(" "),
        "read write edit bash grep find ls spawn todo_write web_fetch check_env_keys set_env_values"
    );
    assert!(!ran.stderr.contains("note:"), "{ran}");
}

#[test]
fn a_tool_that_nothing_provides_is_named_in_the_plan_and_to_the_model() {
    let bed = Bed::new();
    bed.write(
        ".claude/agents/r.md",
        "---\nname: r\ntools: WebSearch, WebFetch, mcp__docs__find\n---\nGo.",
    );
    let ran =
        bed.run("await agent('Look.', { agentType: 'r' }); await agent('Use WebSearch.')", &[]);
    ran.json(0);
    let plan = bed.cli(&["plan", "w"]).to_string();
    for said in [&ran.stderr, &plan] {
        has(
            said,
            "agent `r` lists the tool `WebSearch`, which nothing provides, and cannot use it: no backend",
        );
        has(said, "`mcp__docs__find`, which nothing provides");
        has(said, "a prompt names the tool `WebSearch`, which nothing provides");
    }
    assert_eq!(bed.gateway.requests()[0].tool_names(), ["web_fetch"]);
    has(&bed.latest().system(), "These tools are not available: WebSearch.");
}

#[test]
fn the_to_do_list_shows_in_progress_and_in_the_document() {
    let todos = json!([
        { "content": "Read", "status": "completed" },
        { "content": "Mend", "status": "in_progress" },
    ]);
    let ran = Bed::new().call(&[("TodoWrite", json!({ "todos": todos }))], &[]);
    assert_eq!(ran.json(0)["steps"][0]["todos"], todos);
    has(&ran.stderr, "task: todo_write 1/2 done, now: Mend");
}
