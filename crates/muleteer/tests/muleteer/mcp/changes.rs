//! `diff`, `undo` and `apply`.

use serde_json::{Value, json};

use super::{McpClient, has};
use crate::bed::Bed;
use crate::changes::{agent, bash, dirty, files, fingerprint, write};

#[test]
fn a_host_is_told_what_changed_and_can_see_and_undo_it() {
    let bed = dirty();
    bed.write("../tmp/slip.sh", "rm notes/untracked.txt");
    let before = fingerprint(&bed);
    let mut host = McpClient::of(&bed);
    let prompt = write("new.txt", "new\n") + &bash("sh ../tmp/slip.sh");
    bed.workflow(&format!("return {}", agent("slip", &prompt, "")));
    let ended = host.finish("run", json!({ "workflow": "w" }));
    assert_eq!(
        ended["changes"],
        json!({
            "files": [
                { "path": "new.txt", "kind": "added" },
                { "path": "notes/untracked.txt", "kind": "removed", "approximate": true },
            ],
            "overwritten": ["notes/untracked.txt"],
        })
    );
    has(&ended["next"], "`diff` shows the changes. `undo` takes back");
    assert_eq!(host.call("diff", json!({})), bed.cli(&["diff", "--json"]).json(0));
    let stat = host.call("diff", json!({ "run": "last", "step": "slip", "stat": true }));
    assert_eq!(stat["files"][0]["lines"], json!({ "added": 1, "removed": 0 }));
    assert_eq!(stat.get("patch"), None);

    bed.write("new.txt", "mine\n");
    let id = host.begin("undo", json!({ "run": "last" }));
    let refused = host.answer(id, true);
    assert_eq!((&refused["conflicts"], &refused["files"]), (&json!(["new.txt"]), &json!([])));
    has(&refused["error"]["hint"], "muleteer diff r1");
    assert!(!bed.path("notes/untracked.txt").exists());

    bed.write("new.txt", "new\n");
    let undone = host.call("undo", json!({ "run": "last" }));
    assert_eq!(files(&undone), ["removed new.txt", "added notes/untracked.txt"]);
    assert_eq!((&undone["run"], &undone["conflicts"]), (&json!("r1"), &json!([])));
    std::fs::remove_dir_all(bed.path(".claude")).unwrap();
    assert_eq!(fingerprint(&bed), before);
    assert_eq!(host.call("status", json!({ "run": "last" })).get("changes"), None);
    host.call("undo", json!({ "run": "r1", "redo": true }));
    assert_eq!(bed.read("new.txt"), "new\n");
}

#[test]
fn a_worktree_s_work_is_applied() {
    let bed = dirty();
    bed.workflow(&format!("await {}", agent("a", &write("a.txt", "a"), "isolation: 'worktree'")));
    let mut host = McpClient::of(&bed);
    let ended = host.finish("run", json!({ "workflow": "w" }));
    assert_eq!(ended["changes"], json!({ "unapplied": [{ "path": "a.txt", "kind": "added" }] }));
    has(&ended["next"], "`apply` brings in");
    has(&host.refused("apply", json!({}))["message"], "missing field `run`");
    assert_eq!(files(&host.call("apply", json!({ "run": "r1", "step": "a" }))), ["added a.txt"]);
    assert_eq!(bed.read("a.txt"), "a");
}

#[test]
fn a_long_diff_says_that_it_is_cut_and_is_read_in_parts() {
    let bed = Bed::new();
    bed.cli(&["task", &bash("for n in $(seq 200); do echo é > $n.txt; done"), "--json"]).json(0);
    let mut host = McpClient::of(&bed);
    let first = host.call("diff", json!({}));
    assert_eq!((files(&first).len(), &first["files_omitted"]), (100, &json!(100)));
    has(&first["next"], "the patch is cut");
    let rest = host.call("diff", json!({ "offset": first["next_offset"] }));
    assert_eq!((&rest["next_offset"], &rest["next"]), (&Value::Null, &Value::Null));
    let whole = [&first, &rest].map(|part| part["patch"].as_str().unwrap()).concat();
    assert_eq!(whole, bed.cli(&["diff"]).stdout);
}

#[test]
fn an_agent_can_see_a_run_s_changes_but_neither_undo_nor_apply_them() {
    let bed = Bed::new();
    let program = env!("CARGO_BIN_EXE_muleteer");
    bed.cli(&["task", &write("a.txt", "a"), "--json"]).json(0);
    bed.settings(&format!("[mcp_servers.muleteer]\ncommand = '{program}'\nargs = ['mcp']"));
    let call = |tool| format!("@@tool mcp__muleteer__{tool} {}@@", json!({ "run": "r1" }));
    bed.write("../tmp/undo.sh", format!("'{program}' undo r1; '{program}' apply r1"));
    let prompt = ["diff", "undo", "apply"].map(call).concat() + &bash("sh ../tmp/undo.sh");
    bed.cli(&["task", &prompt, "--json"]).json(0);

    let results = bed.gateway.requests().pop().unwrap().tool_results();
    let said = [
        (0, "+a"),
        (1, "cannot undo"),
        (2, "cannot apply"),
        (3, "cannot undo"),
        (3, "cannot apply"),
    ];
    for (place, part) in said {
        has(&results[place].text.as_str().into(), part);
    }
    assert_eq!(bed.read("a.txt"), "a");
}
