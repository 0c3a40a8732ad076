//! Runs that a newer Muleteer has written to, and runs that are damaged.

use serde_json::{Value, json};

use super::{database, echo, status};
use crate::bed::Bed;

const WRITES: &str = r#"return agent('@@tool write {"path": "a.txt", "content": "x"}@@')"#;

fn append(bed: &Bed, event: &str) {
    let insert = "INSERT INTO events (run, at, event) VALUES (1, 0, ?1)";
    database(bed).execute(insert, [event]).unwrap();
}

fn cli(bed: &Bed, line: &str, exit: i32) -> Value {
    bed.cli(&Vec::from_iter(line.split(' ').chain(["--json"]))).json(exit)
}

#[track_caller]
fn assert_asks_for_an_upgrade(bed: &Bed, lines: &[&str]) {
    let stored = || {
        let select = "SELECT (SELECT count(*) FROM events) || group_concat(launch) FROM launches";
        database(bed).query_one(select, (), |row| row.get::<_, String>(0)).unwrap()
    };
    let before = stored();
    for line in lines {
        let error = &cli(bed, line, 2)["error"];
        assert!(error["hint"].as_str().unwrap().starts_with("upgrade Muleteer"), "{line}: {error}");
    }
    assert_eq!(stored(), before);
}

#[test]
fn views_skip_an_unknown_event_and_nothing_acts_on_its_run() {
    for event in [
        json!({"novel": {}}),
        json!({"progress": {"step": "a", "event": {"novel": 1}}}),
        json!({"progress": {"step": "a", "event": {"said": {"message": {"novel": 1}}}}}),
    ] {
        let bed = Bed::new();
        bed.workflow(WRITES).commit();
        cli(&bed, "run w", 0);
        let views = || {
            ["status", "logs", "diff", "watch"].map(|view| {
                let ran = bed.cli(&[view, "r1"]);
                assert_eq!(ran.exit, Some(0), "{ran}");
                ran.stdout
            })
        };
        let before = views();
        append(&bed, &event.to_string());
        assert_eq!(views(), before);

        // A changed project would make the same `--run` start afresh.
        bed.write("b.txt", "");
        let acts = ["resume r1 --max-steps 9", "run w --run r1", "undo r1", "apply r1"];
        assert_asks_for_an_upgrade(&bed, &acts);
        assert_eq!(bed.read("a.txt"), "x");
        cli(&bed, "run w --run r1 --fresh", 0);
    }
}

#[test]
fn a_mission_with_an_unknown_fact_is_shown_and_not_changed() {
    let bed = Bed::with(crate::mission::honest_model());
    bed.write("a.txt", "").commit();
    cli(&bed, "mission start Add --draft --run m", 4);
    let before = cli(&bed, "mission show m", 0);
    append(&bed, r#"{"mission": {"novel": 1}}"#);
    assert_eq!(cli(&bed, "mission show m", 0), before);
    cli(&bed, "mission list", 0);
    let acts = ["resume m", "mission add m More", "mission apply m", "mission cancel m"];
    assert_asks_for_an_upgrade(&bed, &acts);
}

#[test]
fn prune_keeps_a_run_with_an_unknown_event_and_the_snapshots_it_may_need() {
    let bed = Bed::new();
    bed.workflow(WRITES).commit();
    cli(&bed, "run w", 0);
    cli(&bed, "task other", 0);
    let patch = cli(&bed, "diff r1", 0);
    let rename = |sql| assert!(database(&bed).execute(sql, ()).unwrap() > 0);
    rename(r#"UPDATE events SET event = '{"novel":' || event || '}' WHERE run = 1"#);

    let pruned = cli(&bed, "prune --older-than 0d --yes", 0);
    assert_eq!([&pruned["kept"][0]["run"], &pruned["removed"][0]["run"]], ["r1", "r2"]);
    assert!(pruned["kept"][0]["reason"].as_str().unwrap().contains("upgrade"));
    rename("UPDATE events SET event = event -> 'novel'");
    assert_eq!(cli(&bed, "diff r1", 0), patch);
}

#[test]
fn an_unknown_ending_fault_or_job_breaks_no_list() {
    let bed = Bed::with(echo);
    bed.run("await agent('a'); throw 1", &[]).json(1);
    let change = |sql| assert!(database(&bed).execute(sql, ()).unwrap() > 0);
    change("UPDATE events SET event = json_replace(event, '$.pass_ended.error.kind', 'novel')");
    assert_eq!(status(&bed)["status"], "failed");

    change("UPDATE runs SET tally = json_set(tally, '$.ended', 'novel')");
    change(r#"UPDATE attempts SET fault = '"novel"'"#);
    change(r#"UPDATE launches SET launch = json_set(launch, '$.job', 'novel')"#);
    assert_eq!(cli(&bed, "status", 0)["runs"][0]["run"], "r1");
    cli(&bed, "stats", 0);
    assert_asks_for_an_upgrade(&bed, &["resume r1"]);
}

#[test]
fn a_damaged_event_is_reported_as_damage() {
    for event in [r#"{"novel": {"cut"#, r#"{"step_reused": 7}"#] {
        let bed = Bed::with(echo);
        bed.run("return 1", &[]).json(0);
        append(&bed, event);
        for line in ["status r1", "resume r1"] {
            let error = &cli(&bed, line, 2)["error"];
            assert!(error["message"].as_str().unwrap().contains("run r1 is damaged"), "{error}");
        }
    }
}
