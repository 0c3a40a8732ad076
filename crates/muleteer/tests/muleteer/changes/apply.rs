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
