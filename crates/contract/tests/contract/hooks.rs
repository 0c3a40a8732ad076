//! `SEED`, `PROJECT` and `MERGE`.

use std::path::Path;
use std::sync::Arc;

use muleteer_contract::{CheckFailure, ContractIo, StepFiles};
use serde_json::json;

use crate::bed::{Bed, markers};

#[tokio::test]
async fn seeds_are_copied_and_replace_nothing() {
    let bed = Bed::new();
    bed.put("pick.json", r#"{"key": "b", "kinds": {"b": ["blue"]}}"#)
        .put("templates/blue.md", "template")
        .put("tree/sub/f", "leaf");
    bed.put("mine.md", "mine");
    let contract = markers(&[
        "DRIVER-SEED: out/a.md <= templates/{pick.json:kinds.{pick.json:key}.0}.md",
        "DRIVER-SEED: copy <= tree",
        "DRIVER-SEED: mine.md <= templates/blue.md",
        "DRIVER-SEED: none.md <= absent.md",
    ]);
    let failures = contract.before_model(&bed).await.unwrap();
    assert_eq!(failures, ["SEED of none.md failed: there is no absent.md"]);
    assert_eq!(
        ["out/a.md", "copy/sub/f", "mine.md"].map(|it| bed.get(it)),
        ["template", "leaf", "mine"]
    );
}

#[tokio::test]
async fn a_file_that_is_filled_while_a_seed_is_copied_is_kept() {
    /// Somebody fills both destinations while the first is being written.
    struct Racing(Bed);

    #[async_trait::async_trait]
    impl ContractIo for Racing {
        fn files(&self) -> &Arc<StepFiles> {
            self.0.files()
        }

        async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), String> {
            if !path.exists() {
                self.0.put("copy/a", "mine").put("copy/b", "mine");
            }
            self.0.write(path, content).await
        }

        async fn run(&self, command: &str) -> Result<(), CheckFailure> {
            self.0.run(command).await
        }
    }

    let io = Racing(Bed::new());
    io.0.put("tree/a", "template").put("tree/b", "template");
    markers(&["DRIVER-SEED: copy <= tree"]).before_model(&io).await.unwrap();
    let mut copies = ["copy/a", "copy/b"].map(|it| io.0.get(it));
    copies.sort();
    assert_eq!(copies, ["mine", "template"]);
}

#[tokio::test]
async fn merges_run_in_order_and_one_that_fails_is_skipped() {
    let bed = Bed::new().with_project_dir("p");
    bed.put("p/notes/b.md", "B\n\n").put("p/notes/a.md", "A").put("p/part.json", "[1]");
    bed.put("p/rows.json", r#"{"slots": [{"slot": "x", "w": 0}, {"slot": "y", "w": 0}]}"#);
    bed.put(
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
    let failures = markers(&[&format!("DRIVER-MERGE: {operations}")]).after_model(&bed).await;
    assert_eq!(failures.unwrap(), ["MERGE failed: cannot read p/absent.json: entity not found"]);
    assert_eq!(bed.get("p/notes/all.md"), "## a.md\n\nA\n\n## b.md\n\nB\n");
    assert_eq!(
        bed.json("p/rows.json"),
        json!({"slots": [{"slot": "x", "w": 1, "h": 2}, {"slot": "y", "w": 3}], "part": [1]})
    );
    assert_eq!(bed.get("it's $not a shell"), "[1]");
}

#[tokio::test]
async fn a_projection_derives_files_from_its_source() {
    let bed = Bed::new();
    let projections = json!({
        "a": {"to": "copy.json", "copy": "deep.part"},
        "b": {"to": "config.json", "merge": {"wrapInto": "knobs", "from": "deep.part", "literals": {"title": ["absent", "kind"], "none": "absent"}}},
        "c": {"to": "level.json", "assemble": {"spread": "deep.part", "fields": {"k": "kind", "v": {"value": 1}, "d": {"from": "absent", "default": 2}}}},
    });
    bed.put(
        "map.json",
        json!({"genres": [{"id": "maze", "projections": projections}]}).to_string(),
    );
    bed.put("config.json", r#"{"knobs": {"speed": {"value": 0, "max": 9}}}"#)
        .put("level.json", r#"{"kept": true}"#);
    bed.put("s.json", r#"{"kind": "maze", "deep": {"part": {"speed": 5, "size": 6}}}"#);
    let contract = markers(&["DRIVER-PROJECT: s.json => genre:{s.json:kind} @ map.json"]);
    assert_eq!(contract.after_model(&bed).await, Ok(Vec::new()));
    assert_eq!(bed.get("copy.json"), "{\n  \"speed\": 5,\n  \"size\": 6\n}\n");
    assert_eq!(
        bed.json("config.json"),
        json!({"knobs": {"speed": {"value": 5, "max": 9}}, "title": "maze", "none": ""})
    );
    assert_eq!(
        bed.json("level.json"),
        json!({"kept": true, "speed": 5, "size": 6, "k": "maze", "v": 1, "d": 2})
    );
}
