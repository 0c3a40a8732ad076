//! The work that code does before and after the model.

use serde_json::{Value, json};

use super::{message, step, write};
use crate::bed::{Bed, of_steps};

fn json_in(bed: &Bed, path: &str) -> Value {
    serde_json::from_str(&bed.read(path)).unwrap()
}

#[test]
fn preflight_calls_no_model() {
    let bed = Bed::new();
    bed.write("here", "x").write("empty", "");
    let run = |files: &str, flags: &[&str]| {
        bed.run(&format!("return agent('DRIVER-PREFLIGHT: {files}')"), flags)
    };
    assert_eq!(
        run("here", &[]).json(0)["result"],
        json!({"ok": true, "missing": [], "summary": "every input is present"})
    );
    let halted = run("here empty absent", &[]).json(1);
    assert_eq!(
        (of_steps(&halted, "/status"), &halted["error"]["kind"]),
        (json!(["blocked"]), &json!("missing_input"))
    );
    assert_eq!(
        run("here empty absent", &["--keep-going"]).json(3)["result"]["missing"],
        json!(["empty", "absent"])
    );
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn seeds_are_planted_before_the_model_and_replace_nothing() {
    let bed = Bed::new();
    bed.write("pick.json", r#"{"key": "b", "kinds": {"b": ["blue"]}}"#)
        .write("templates/blue.md", "template")
        .write("tree/sub/f", "leaf");
    bed.write("mine.md", "mine");
    let lines = [
        "DRIVER-SEED: out/a.md <= templates/{pick.json:kinds.{pick.json:key}.0}.md",
        "DRIVER-SEED: copy <= tree",
        "DRIVER-SEED: mine.md <= templates/blue.md",
        "DRIVER-SEED: none.md <= absent.md",
        r#"@@tool read {"path":"out/a.md"}@@ @@echo@@"#,
    ];
    let run = bed.run(&format!("return {}", step(&lines, json!({}))), &[]).json(0);
    assert!(run["result"].as_str().unwrap().contains("template"), "{run}");
    assert_eq!([bed.read("copy/sub/f"), bed.read("mine.md")], ["leaf", "mine"]);
}

#[test]
fn merges_run_in_order_and_one_that_fails_is_skipped() {
    let bed = Bed::new();
    bed.write("p/notes/b.md", "B\n\n").write("p/notes/a.md", "A").write("p/part.json", "[1]");
    bed.write("p/rows.json", r#"{"slots": [{"slot": "x", "w": 0}, {"slot": "y", "w": 0}]}"#);
    bed.write(
        "p/facts.json",
        r#"{"slots": {"x": {"w": 1, "h": 2, "ok": true}, "y": {"w": 3, "h": 4, "ok": false}}}"#,
    );
    let operations = json!({"ops": [
        {"fold": {"from": "absent.json", "to": "rows.json", "into": "no"}},
        {"concat": {"glob": "notes/*.md", "to": "notes/all.md"}},
        {"reconcile": {"from": "facts.json", "to": "rows.json", "fields": ["w", {"name": "h", "when": {"field": "ok", "equals": true}}]}},
        {"fold": {"from": "part.json", "to": "rows.json", "into": "part"}},
        {"run": {"cmd": "cp", "args": ["{project}/part.json", "it's $not a shell"]}},
    ]});
    let body = format!(
        "await agent(`DRIVER-ARTIFACTS: notes/all.md\nDRIVER-MERGE: ${{Buffer.from(JSON.stringify({operations})).toString('base64')}}`)"
    );
    let ran = bed.run(&body, &["--arg", "projectDir=p"]);
    assert!(
        ran.exit == Some(0) && ran.stderr.contains("MERGE failed: cannot read p/absent.json"),
        "{ran}"
    );
    assert_eq!(bed.read("p/notes/all.md"), "## a.md\n\nA\n\n## b.md\n\nB\n");
    assert_eq!(
        json_in(&bed, "p/rows.json"),
        json!({"slots": [{"slot": "x", "w": 1, "h": 2}, {"slot": "y", "w": 3}], "part": [1]})
    );
    assert_eq!(bed.read("it's $not a shell"), "[1]");
}

#[test]
fn a_projection_derives_files_from_what_the_model_wrote() {
    let bed = Bed::new();
    let projections = json!({
        "a": {"to": "copy.json", "copy": "deep.part"},
        "b": {"to": "config.json", "merge": {"wrapInto": "knobs", "from": "deep.part", "literals": {"title": ["absent", "kind"], "none": "absent"}}},
        "c": {"to": "level.json", "assemble": {"spread": "deep.part", "fields": {"k": "kind", "v": {"value": 1}, "d": {"from": "absent", "default": 2}}}},
    });
    bed.write(
        "map.json",
        json!({"genres": [{"id": "maze", "projections": projections}]}).to_string(),
    );
    bed.write("config.json", r#"{"knobs": {"speed": {"value": 0, "max": 9}}}"#)
        .write("level.json", r#"{"kept": true}"#);
    let source = write("s.json", r#"{"kind": "maze", "deep": {"part": {"speed": 5, "size": 6}}}"#);
    bed.run(
        &step(&[&source, "DRIVER-PROJECT: s.json => genre:{s.json:kind} @ map.json"], json!({})),
        &[],
    )
    .json(0);
    assert_eq!(bed.read("copy.json"), "{\n  \"speed\": 5,\n  \"size\": 6\n}\n");
    assert_eq!(
        json_in(&bed, "config.json"),
        json!({"knobs": {"speed": {"value": 5, "max": 9}}, "title": "maze", "none": ""})
    );
    assert_eq!(
        json_in(&bed, "level.json"),
        json!({"kept": true, "speed": 5, "size": 6, "k": "maze", "v": 1, "d": 2})
    );
}

#[test]
fn the_projections_of_one_game_are_refused_before_the_model() {
    for rule in [
        json!({"to": "a", "union": ["x"]}),
        json!({"to": "a", "assemble": {"fields": {"p": "@entity:player"}}}),
    ] {
        let bed = Bed::new();
        bed.write("map.json", json!({"genres": [{"id": "g", "projections": [rule]}]}).to_string());
        let run =
            bed.run("await agent('DRIVER-PROJECT: s.json => genre:g @ map.json')", &[]).json(1);
        assert!(message(&run).contains("one game project") && bed.gateway.count() == 0, "{run}");
    }
}

#[test]
fn hooks_are_held_to_the_steps_policy() {
    let bed = Bed::new();
    bed.write(".env", "SECRET=1").write("a", "x");
    let lines = ["DRIVER-SEED: leaked <= .env", "DRIVER-SEED: ../home/escaped <= a"];
    bed.run(&step(&lines, json!({})), &[]).json(0);
    let lines = [
        "DRIVER-SEED: seeded <= a",
        r#"DRIVER-MERGE: {"ops":[{"run":{"cmd":"touch","args":["ran"]}}]}"#,
    ];
    bed.run(&step(&lines, json!({})), &["--policy", "read-only"]).json(0);
    assert_eq!(
        ["leaked", "../home/escaped", "seeded", "ran"].map(|path| bed.path(path).exists()),
        [false; 4]
    );
}
