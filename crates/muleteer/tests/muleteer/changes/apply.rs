use serde_json::json;

use super::{agent, dirty, files, fingerprint, write};

const ISOLATED: &str = "isolation: 'worktree'";

#[test]
fn the_work_of_steps_worktrees_joins_the_user_s_edits_and_can_be_undone() {
    let bed = dirty();
    let a = agent(
        "a",
        &(write("dirty.txt", "1\n2\n3\n4\n5\nsix\n") + &write("out/a.md", "a")),
        ISOLATED,
    );
    let b = agent("b", &write("b.txt", "b"), ISOLATED);
    let ran = bed.run(&format!("await parallel([() => {a}, () => {b}])"), &[]);
    assert!(ran.stderr.contains("bring them in with `muleteer apply r1`"), "{ran}");
    let before = fingerprint(&bed);

    assert_eq!(files(&bed.cli(&["apply", "r1", "b", "--json"]).json(0)), ["added b.txt"]);
    assert_eq!(
        files(&bed.cli(&["apply", "r1", "--json"]).json(0)),
        ["modified dirty.txt", "added out/a.md"]
    );
    assert_eq!(bed.read("dirty.txt"), "mine\n2\n3\n4\n5\nsix\n");
    assert_eq!(files(&bed.cli(&["diff", "--json"]).json(0)).len(), 3);
    bed.cli(&["undo", "r1", "--json"]).json(0);
    assert_eq!(fingerprint(&bed), before);
}

#[test]
fn a_conflict_with_the_user_or_between_steps_changes_nothing() {
    let bed = dirty();
    let [a, b] = ["a", "b"].map(|name| agent(name, &write("clean.txt", name), ISOLATED));
    let c =
        agent("c", &(write("dirty.txt", "one\n2\n3\n4\n5\n6\n") + &write("c.txt", "c")), ISOLATED);
    bed.run(&format!("await parallel([() => {a}, () => {b}, () => {c}])"), &[]).json(0);
    let before = fingerprint(&bed);
    assert_eq!(
        bed.cli(&["apply", "r1", "--json"]).json(1)["conflicts"],
        json!(["clean.txt", "dirty.txt"])
    );
    assert_eq!(bed.cli(&["apply", "r1", "c", "--json"]).json(1)["conflicts"], json!(["dirty.txt"]));
    assert_eq!(fingerprint(&bed), before);
}

#[test]
fn a_worktree_run_is_applied_to_a_dirty_tree_but_not_during_a_merge_or_bisect() {
    let bed = dirty();
    bed.cli(&["task", &write("dirty.txt", "mine!\n2\n3\n4\n5\n6\n"), "--worktree", "--json"])
        .json(0);
    bed.git(&["bisect", "start"]);
    let refused = bed.cli(&["apply", "r1", "--json"]).json(1);
    assert!(refused["error"]["message"].as_str().unwrap().contains("git bisect"), "{refused}");
    bed.git(&["bisect", "reset"]);

    assert_eq!(files(&bed.cli(&["apply", "r1", "--json"]).json(0)), ["modified dirty.txt"]);
    assert_eq!(bed.read("dirty.txt"), "mine!\n2\n3\n4\n5\n6\n");
}

#[test]
fn undoing_a_step_of_a_worktree_run_takes_it_off_the_branch() {
    let bed = dirty();
    let [a, b] = ["a", "b"].map(|name| agent(name, &write(&format!("{name}.txt"), name), ""));
    bed.run(&format!("await parallel([() => {a}, () => {b}])"), &["--worktree"]).json(0);
    let on_branch = || bed.git(&["diff", "--name-only", "HEAD", "muleteer/r1"]);

    assert_eq!(files(&bed.cli(&["undo", "r1", "a", "--json"]).json(0)), ["removed a.txt"]);
    assert_eq!(
        (on_branch().as_str(), bed.git(&["worktree", "list"]).lines().count()),
        ("b.txt\n", 1)
    );
    let resumed = bed.cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(crate::bed::of_steps(&resumed, "/status"), json!(["ok", "reused"]));
    assert_eq!(on_branch(), "a.txt\nb.txt\n");
}
