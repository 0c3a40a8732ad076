//! The built-in runner, as a coding agent, on both protocols.

use std::sync::atomic::{AtomicUsize, Ordering};

use muleteer_sim::{Reply, Request};
use serde_json::json;

use crate::bed::{Bed, of_steps};

const MODELS: [&str; 2] = ["acme/small", "acme/chat"];

/// A model that gives these replies in order, whatever it is asked.
fn scripted(replies: impl IntoIterator<Item = Reply>) -> Bed {
    let (replies, asked) = (Vec::from_iter(replies), AtomicUsize::new(0));
    Bed::with(move |_| {
        replies[asked.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1)].clone()
    })
}

fn last_request(bed: &Bed) -> Request {
    bed.gateway.requests().pop().unwrap()
}

fn results(bed: &Bed) -> Vec<String> {
    last_request(bed).tool_results().into_iter().map(|result| result.text).collect()
}

#[test]
fn it_finds_reads_edits_and_checks_a_file() {
    for model in MODELS {
        let bed = scripted([
            Reply::call("grep", json!({"pattern": "wrong"})).thinking("Look first."),
            Reply::call("Read", json!({"file_path": "src/a.txt"})),
            Reply::call("edit", json!({"path": "src/a.txt", "edits": [{"oldText": "is wrong\nend", "newText": "is right\nend"}]}))
                .and_call("bash", json!({"command": "grep -c right src/a.txt"})),
            Reply::text("Mended."),
        ]);
        bed.write("src/a.txt", "this is wrong \r\nend\r\n");
        let run = bed.cli(&["task", "mend it", "--model", model, "--json"]).json(0);

        assert_eq!(bed.read("src/a.txt"), "this is right \r\nend\r\n");
        let results = results(&bed);
        assert!(
            results[0].contains("src/a.txt") && results[1].contains("this is wrong"),
            "{results:?}"
        );
        assert_eq!(results[3].trim(), "1");
        assert_eq!(
            (&run["result"], &run["totals"]["tokens"]["output"]),
            (&json!("Mended."), &json!(80))
        );
        assert_eq!(run["totals"]["cost"], 0.08);
        assert_eq!(
            run["steps"][0]["changes"],
            json!([{"path": "src/a.txt", "kind": "modified", "approximate": false}])
        );
        assert!(
            last_request(&bed).body.to_string().contains("Look first."),
            "thinking goes back to its model"
        );
    }
}

#[test]
fn an_agent_file_sets_the_prompt_tools_and_model() {
    let bed = Bed::new();
    let file = "\u{feff}---\r\nname: checker\r\ndescription: Checks: things\r\ntools: Read, Glob, Telepathy\r\nmodel: haiku\r\n---\r\nYou check.\r\n";
    bed.write(".claude/agents/c.md", file);
    let ran =
        bed.run("return agent('go', { agentType: 'checker' })", &["--alias", "haiku=acme/chat"]);
    assert_eq!(of_steps(&ran.json(0), "/route/model"), json!(["acme/chat"]));
    assert!(ran.stderr.contains("Telepathy"), "{ran}");
    let request = last_request(&bed);
    assert!(request.system().starts_with("You check."));
    assert_eq!(request.tool_names(), ["read", "find"]);
}

#[test]
fn a_conversation_that_overflows_is_compacted_and_the_log_says_so() {
    let read = |offset| Reply::call("read", json!({"path": "big.txt", "offset": offset}));
    let ending =
        [Reply::context_overflow(), Reply::text("What I learned."), Reply::text("finished")];
    let bed = scripted((1..=6).map(read).chain(ending));
    bed.write("big.txt", "a line of some length, to fill the window\n".repeat(200));
    assert_eq!(bed.cli(&["task", "go"]).stdout, "finished\n");
    assert!(bed.cli(&["logs", "r1"]).stdout.contains("compacted"));
}

#[test]
fn the_shell_never_sees_a_key() {
    let bed =
        scripted([Reply::call("bash", json!({"command": "env > seen.txt"})), Reply::text("done")]);
    bed.launch(
        bed.command(&["task", "go", "--json"]).env("OPENAI_API_KEY", "sk-another-0123456789"),
    )
    .wait()
    .json(0);
    let seen = bed.read("seen.txt");
    assert!(seen.contains("PATH=") && !seen.contains("sk-"), "{seen}");
}

#[test]
fn a_worktree_with_changes_is_kept_apart_from_the_project() {
    let bed = Bed::new();
    let body = r#"return agent('@@tool write {"path":"new.txt","content":"x"}@@', { isolation: 'worktree', label: 'Try' })"#;
    let run = bed.commit().run(body, &[]).json(0);
    let kept = &run["steps"][0]["worktree"];
    assert_eq!(kept["branch"], "muleteer/r1/try");
    assert_eq!(
        bed.read(&format!("{}/new.txt", kept["path"].as_str().unwrap().replace("$BED", ".."))),
        "x"
    );
    assert!(!bed.path("new.txt").exists());
}
