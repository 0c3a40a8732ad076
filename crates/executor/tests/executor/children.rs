//! What a child inherits from the step that spawns it.

use std::sync::Arc;

use muleteer_contract::Attempt;
use muleteer_core::{AgentType, AttemptEvent, Policy, StepSpec};
use muleteer_sim::{Reply, directed};
use serde_json::{Value, json};

use crate::bed::{Bed, has, step, write};

/// A step whose prompt is `Parent` spawns `children` in one turn, and answers `Done.`
fn parent_of(children: impl IntoIterator<Item = Value>) -> Bed {
    let spawn = Reply::calls(children.into_iter().map(|child| ("spawn", child)));
    let usual = directed();
    Bed::with(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Parent", 0) => spawn.clone(),
        _ => usual(request),
    })
}

fn writing(path: &str) -> Value {
    json!({"prompt": write(path, "x") + "@@echo@@"})
}

#[tokio::test]
async fn a_child_can_do_no_more_than_its_parent() {
    let as_agent = |agent| StepSpec { agent: Some(Arc::new(agent)), ..step(&["Parent"]) };
    let no_write = AgentType { disallowed_tools: vec!["Write".into()], ..AgentType::default() };
    for (parent, told) in [
        (StepSpec { policy: Some("read-only".into()), ..step(&["Parent"]) }, "read-only"),
        (as_agent(AgentType { read_only: true, ..AgentType::default() }), "read-only"),
        (as_agent(no_write), "no tool named `write`"),
    ] {
        let bed = parent_of([writing("a.txt")]);
        let named = [("read-only".to_owned(), Policy::built_in("read-only").unwrap())].into();
        let policy = Arc::new(Policy { named, ..Policy::default() });
        bed.execute(Attempt { policy, ..bed.attempt(parent) }).await.result.unwrap();
        has(&bed.results()[0], told);
        assert!(!bed.path("a.txt").exists());
    }
}

#[tokio::test]
async fn a_child_is_held_to_its_own_agent_type() {
    let mut explorer = writing("a.txt");
    explorer["subagent_type"] = "Explore".into();
    let bed = parent_of([explorer]);
    bed.run(step(&["Parent"])).await.unwrap();
    has(&bed.results()[0], "read-only");
}

#[tokio::test]
async fn a_child_writes_only_what_its_parent_owns() {
    let bed = parent_of(["b.txt", "a.txt"].map(writing));
    let contract = Some(json!({"owns": ["a.txt"]}));
    bed.run(StepSpec { contract, ..step(&["Parent"]) }).await.unwrap();
    assert_eq!(["a.txt", "b.txt"].map(|path| bed.path(path).exists()), [true, false]);
}

#[tokio::test]
async fn the_children_of_one_turn_start_in_the_order_of_their_calls() {
    let prompts = Vec::from_iter((0..20).map(|number| number.to_string()));
    let bed = parent_of(prompts.iter().map(|prompt| json!({"prompt": prompt})));
    bed.run(step(&["Parent"])).await.unwrap();
    let started = bed.events().into_iter().filter_map(|event| match event {
        AttemptEvent::ToolStarted { subject, .. } => Some(subject),
        _ => None,
    });
    assert_eq!(Vec::from_iter(started), prompts);
}

#[tokio::test]
async fn a_parent_does_not_write_over_what_its_child_added() {
    let bed = Bed::new();
    let read = r#"@@tool read {"path": "list"}@@"#;
    // The escape keeps the child's directive from being taken for the parent's.
    let child =
        json!({"prompt": write("list", "start\nchild\n")}).to_string().replace('@', "\\u0040");
    let spawn = format!("@@tool spawn {child}@@");
    let (stale, fresh) =
        (write("list", "start\nparent\n"), write("list", "start\nchild\nparent\n"));
    bed.write("list", "start\n").run(step(&[read, &spawn, &stale, read, &fresh])).await.unwrap();
    has(&bed.results()[2], "has changed since you read it");
    has(&bed.results()[3], "child");
    assert_eq!(bed.read("list"), "start\nchild\nparent\n");
}
