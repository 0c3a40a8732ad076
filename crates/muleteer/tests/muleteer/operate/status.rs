//! `--status`.

use std::os::unix::fs::MetadataExt as _;

use serde_json::json;

use super::{WRITES, held, nodes, status_at};
use crate::bed::{Bed, eventually, of_steps};

#[test]
fn it_follows_a_detached_run_and_is_replaced_whole() {
    let (bed, [latch]) = held();
    bed.workflow(&format!(
        "{WRITES}await agent(writes('a.txt'), {{ label: 'A' }})
         phase('Two'); await agent('hold 0', {{ label: 'same' }}); await agent('c', {{ label: 'same' }})"
    ));
    bed.cli(&["run", "w", "--detach", "--status", "state/now.json", "--json"]).json(0);
    let live = eventually("the second step", || {
        Some(status_at(&bed, "state/now.json"))
            .filter(|it| nodes(it) == "a=ok same=running same-2=pending")
    });
    assert_eq!(json!([live["done"], live["ok"], live["totals"]]), json!([false, null, null]));
    let stage = &live["stage"];
    assert_eq!(json!([stage["index"], stage["total"], stage["phase"]]), json!([2, 3, "Two"]));
    assert_eq!(live["nodes"]["same"]["live"]["stalled"], false);

    let reader = std::fs::File::open(bed.path("state/now.json")).unwrap();
    latch.release();
    bed.cli(&["watch", "r1", "--json"]).json(0);
    assert_ne!(
        reader.metadata().unwrap().ino(),
        bed.path("state/now.json").metadata().unwrap().ino()
    );
    assert_eq!(std::fs::read_dir(bed.path("state")).unwrap().count(), 1);

    let end = status_at(&bed, "state/now.json");
    assert_eq!(
        json!([end["done"], end["ok"], end["stage"], end["totals"]["toolCalls"]]),
        json!([true, true, null, 1])
    );
    let first = &end["nodes"]["a"];
    assert_eq!(first["artifacts"], json!([{"path": "a.txt", "exists": true, "bytes": 1}]));
    assert_eq!(
        json!([first["providerUsed"], first["modelUsed"], first["toolBreakdown"]]),
        json!(["acme", "small", {"write": 1}])
    );
}

#[test]
fn a_halt_is_told_and_a_resume_keeps_the_file() {
    let bed = Bed::new();
    let script = |second: &str| {
        format!(
            "{WRITES}for (const [label, prompt] of [['a', 'a'], ['b', {second}], ['c', 'c']]) await agent(prompt, {{ label }})"
        )
    };
    bed.run(&script("'DRIVER-ARTIFACTS: b.txt'"), &["--status", "s.json"]).json(1);
    let halted = status_at(&bed, "s.json");
    assert_eq!(nodes(&halted), "a=ok b=blocked c=pending");
    assert_eq!(
        json!([halted["done"], halted["ok"], halted["nodes"]["b"]["contractMissing"]]),
        json!([true, false, ["b.txt"]])
    );

    bed.workflow(&script("writes('b.txt')")).cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(nodes(&status_at(&bed, "s.json")), "a=reused b=ok c=ok");
}

#[test]
fn its_writes_are_no_change_of_a_step() {
    let bed = Bed::new();
    let body = r#"await agent('@@tool bash {"command": "touch mine; until grep -q currentTool.*bash s.json; do sleep 0.05; done"}@@')"#;
    let run = bed.run(body, &["--status", "s.json", "--debug"]).json(0);
    assert_eq!(
        of_steps(&run, "/changes"),
        json!([[{"path": "mine", "kind": "added", "approximate": true}]])
    );
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_anything_runs() {
    let bed = Bed::new();
    for path in [".claude", ".claude/workflows/w.js/s.json"] {
        bed.run("await agent('a')", &["--status", path]).json(2);
    }
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn its_heartbeat_goes_on_while_nothing_happens() {
    let (bed, [_latch]) = held();
    let _run =
        bed.workflow("await agent('hold 0', { label: 'a' })").start(&["run", "w", "--debug"]);
    eventually("a heartbeat", || {
        let status = status_at(&bed, "out/r1/run-status.json");
        status["nodes"]["a"]["live"]["sinceEventMs"].as_u64().filter(|&quiet| quiet > 3_000)
    });
}

#[test]
fn a_write_outside_the_owned_paths_is_told() {
    let bed = Bed::new();
    let body = r#"await agent('DRIVER-OWNS: src\n@@tool bash {"command": "touch x y"}@@', { label: 'a' })"#;
    bed.run(body, &["--status", "s.json"]).json(0);
    let node = &status_at(&bed, "s.json")["nodes"]["a"];
    assert_eq!(node["ownsBreach"], json!(["x", "y"]));
    assert_eq!(
        node["issues"],
        json!(["its commands may have changed files that it does not own: x, y"])
    );
}
