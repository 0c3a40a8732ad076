//! The built-in runner, as a coding agent, on both protocols.

use std::sync::atomic::{AtomicUsize, Ordering};

use muleteer_sim::{Reply, Request};
use serde_json::{Value, json};

use crate::bed::{Bed, KEY, of_steps};

const MODELS: [&str; 2] = ["acme/small", "acme/chat"];
const ASK_N: &str = "return agent('go', { schema: { type: 'object', required: ['n'], properties: { n: { type: 'integer' } } } })";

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
fn the_first_request_is_small_cached_and_forces_nothing() {
    for model in MODELS {
        let bed = Bed::new();
        bed.run(ASK_N, &["--model", model]).json(0);
        let [request] = &bed.gateway.requests()[..] else {
            panic!("a valid delivery needs no further turn")
        };
        assert!(request.size < 6_000, "{}", request.size);
        assert_eq!(request.key(), Some(KEY));
        assert_eq!(request.body["tool_choice"], Value::Null);
        assert_eq!(request.body.to_string().contains("cache_control"), model == "acme/small");
        for tool in ["read", "write", "edit", "bash", "grep", "find", "ls", "StructuredOutput"] {
            assert!(request.tool_names().contains(&tool), "{tool}");
        }
    }
}

#[test]
fn half_a_tool_call_is_never_run() {
    let write = || Reply::call("write", json!({"path": "half.txt", "content": "never written"}));
    for model in MODELS {
        for broken in [write().cut(), write().error_in_stream(), write().truncated()] {
            let bed = scripted([broken, Reply::text("whole")]);
            assert_eq!(bed.cli(&["task", "go", "--model", model]).stdout, "whole\n");
            assert!(!bed.path("half.txt").exists());
        }
    }
}

#[test]
fn a_reply_that_hits_the_output_limit_is_not_an_answer() {
    let bed = scripted([Reply::text("a long reply").truncated()]);
    let run = bed.cli(&["task", "go", "--json"]).json(1);
    assert_eq!((&run["error"]["kind"], bed.gateway.count()), (&json!("watchdog"), 3));
    assert!(last_request(&bed).last_user_text().contains("cut off"));
}

#[test]
fn an_invalid_delivery_is_explained_and_may_be_corrected() {
    let bed = scripted(
        [json!({"n": "x"}), json!({"n": 7, "extra": 1})]
            .map(|answer| Reply::call("StructuredOutput", answer)),
    );
    assert_eq!(bed.run(ASK_N, &[]).json(0)["result"], json!({"n": 7, "extra": 1}));
    assert!(results(&bed)[0].contains("/n"));
}

#[test]
fn a_step_is_lost_at_five_invalid_deliveries_or_one_vain_reminder() {
    let cases = [
        (Reply::call("StructuredOutput", json!({})), 5),
        (Reply::call_verbatim("StructuredOutput", "[1]"), 5),
        (Reply::text("```json\n{}\n```"), 5),
        (Reply::text("no"), 2),
    ];
    for (reply, requests) in cases {
        let bed = scripted([reply]);
        let run = bed.run(ASK_N, &[]).json(1);
        assert_eq!(
            (of_steps(&run, "/error/kind"), bed.gateway.count()),
            (json!(["contract"]), requests)
        );
    }
}

#[test]
fn a_fenced_block_stands_in_for_the_tool() {
    let bed = scripted([Reply::text("Here:\n```json\n{\"n\": 3}\n```")]);
    assert_eq!(
        (bed.run(ASK_N, &[]).json(0)["result"].take(), bed.gateway.count()),
        (json!({"n": 3}), 1)
    );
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
fn the_projects_instructions_are_loaded() {
    let bed = Bed::new();
    bed.write("AGENTS.md", "Rule one. @docs/more.md").write("docs/more.md", "Rule two.");
    bed.write("CLAUDE.md", "Rule three.").write(".claude/rules/style.md", "Rule four.");
    bed.cli(&["task", "go", "--json"]).json(0);
    let system = last_request(&bed).system();
    assert!(
        ["one", "two", "three", "four"]
            .iter()
            .all(|rule| system.contains(&format!("Rule {rule}."))),
        "{system}"
    );
}

#[test]
fn near_its_turn_limit_an_agent_is_asked_for_its_answer() {
    let bed = Bed::with(|request| match request.turn() {
        _ if request.last_user_text().contains("run out of turns")
            && request.prompt() == "obey" =>
        {
            Reply::text("so far")
        }
        turn => Reply::call("ls", json!({"limit": turn + 1})),
    });
    bed.settings("[limits]\nmax_turns = 4");
    assert_eq!((bed.cli(&["task", "obey"]).stdout.as_str(), bed.gateway.count()), ("so far\n", 4));
    let run = bed.cli(&["task", "ignore", "--json"]).json(1);
    assert_eq!((&run["error"]["kind"], bed.gateway.count()), (&json!("watchdog"), 8));
}

/// Reads a large file twelve times, from a provider that refuses requests over 60 KB.
fn read_past_the_window(settings: &str) -> (Bed, usize) {
    let reads = AtomicUsize::new(0);
    let bed = Bed::with(move |request| {
        if request.size > 60_000 {
            return Reply::context_overflow();
        }
        if request.tool_names().is_empty() {
            return Reply::text("What I learned.");
        }
        match reads.fetch_add(1, Ordering::Relaxed) {
            done @ ..12 => Reply::call("read", json!({"path": "big.txt", "offset": done + 1})),
            _ => Reply::text("finished"),
        }
    });
    bed.settings(settings)
        .write("big.txt", "a line of some length, to fill the window\n".repeat(200));
    assert_eq!(bed.cli(&["task", "the prompt", "--model", "acme/tight"]).stdout, "finished\n");
    let prompt = last_request(&bed).prompt();
    assert!(prompt.starts_with("the prompt") && prompt.contains("What I learned."), "{prompt}");
    let refused = bed.gateway.requests().iter().filter(|request| request.size > 60_000).count();
    (bed, refused)
}

#[test]
fn a_known_window_is_compacted_before_it_overflows() {
    assert_eq!(read_past_the_window("[providers.acme.models.tight]\ncontext_window = 15000").1, 0);
}

#[test]
fn an_unknown_window_is_compacted_when_it_overflows() {
    let (bed, refused) = read_past_the_window("");
    assert!(refused > 0);
    assert!(bed.cli(&["logs", "r1"]).stdout.contains("compacted"));
}

#[test]
fn file_tools_write_only_in_the_project_and_the_temporary_folder() {
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let bed = scripted([
        Reply::call("write", json!({"path": "link/out.txt", "content": "x"}))
            .and_call("write", json!({"path": "~/.config/muleteer/config.toml", "content": "x"}))
            .and_call("write", json!({"path": "../tmp/note.txt", "content": "kept"})),
        Reply::text("done"),
    ]);
    // The build folder is the one place that is not under /tmp wherever the tests run, unless the clone is.
    std::os::unix::fs::symlink(
        if outside.path().starts_with("/tmp") { "/proc".as_ref() } else { outside.path() },
        bed.path("link"),
    )
    .unwrap();
    bed.cli(&["task", "go", "--json"]).json(0);
    let results = results(&bed);
    assert!(results[..2].iter().all(|result| result.starts_with("Denied")), "{results:?}");
    assert_eq!(
        (outside.path().join("out.txt").exists(), bed.read("../tmp/note.txt").as_str()),
        (false, "kept")
    );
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
