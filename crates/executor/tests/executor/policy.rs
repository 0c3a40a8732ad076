//! What an attempt may touch, and what it may reveal.

use muleteer_contract::Attempt;
use muleteer_core::Policy;
use muleteer_sim::Reply;
use serde_json::json;

use crate::bed::{Bed, KEY, has, step, write};

#[tokio::test]
async fn file_tools_write_only_in_the_project_and_the_temporary_folder() {
    let bed = Bed::new();
    bed.write("../outside/file", "");
    std::os::unix::fs::symlink("../outside", bed.path("link")).unwrap();
    let paths = ["link/out.txt", "~/.config/muleteer/config.toml", "../tmp/note.txt"];
    bed.run(step(&[&paths.map(|path| write(path, "x")).concat()])).await.unwrap();
    let results = bed.results();
    assert!(results[..2].iter().all(|result| result.starts_with("Denied")), "{results:?}");
    assert!(!bed.path("../outside/out.txt").exists());
    assert_eq!(bed.read("../tmp/note.txt"), "x");
}

#[tokio::test]
async fn a_denial_names_each_owned_path_once() {
    let bed = Bed::new();
    let lines =
        ["DRIVER-OWNS: a.md", "DRIVER-ARTIFACTS: a.md", &write("b", "x"), &write("a.md", "x")];
    bed.run(step(&lines)).await.unwrap();
    has(&bed.results()[0], "write only a.md, or");
}

#[tokio::test]
async fn hooks_are_held_to_the_steps_policy() {
    let bed = Bed::new();
    bed.write(".env", "SECRET=1").write("a", "x");
    let lines = ["DRIVER-SEED: leaked <= .env", "DRIVER-SEED: ../home/escaped <= a"];
    bed.run(step(&lines)).await.unwrap();
    let lines = [
        "DRIVER-SEED: seeded <= a",
        r#"DRIVER-MERGE: {"ops":[{"run":{"cmd":"touch","args":["ran"]}}]}"#,
    ];
    let policy = Policy::built_in("read-only").unwrap().into();
    bed.execute(Attempt { policy, ..bed.attempt(step(&lines)) }).await.result.unwrap();
    assert_eq!(
        ["leaked", "../home/escaped", "seeded", "ran"].map(|path| bed.path(path).exists()),
        [false; 4]
    );
}

#[tokio::test]
async fn no_event_tool_result_or_answer_holds_a_key() {
    let bed = Bed::scripted([
        Reply::call("read", json!({"path": "key.txt"}))
            .and_call("write", json!({"path": format!("../home/{KEY}"), "content": "x"}))
            .and_call("todo_write", json!({"todos": [{"content": KEY}]}))
            .and_call("bash", json!({"command": "cat key.txt"})),
        Reply::text(KEY),
    ]);
    assert_eq!(bed.write("key.txt", KEY).run(step(&[KEY])).await, Ok(json!("[redacted]")));
    has(&bed.results()[1], "Denied");
    let shown = format!("{:?}{:?}", bed.results(), bed.events());
    assert!(!shown.contains(KEY), "{shown}");
}
