use serde_json::json;

use crate::{Bed, has};

async fn project() -> Bed {
    let bed = Bed::new().await;
    bed.put("../.gitignore", "*");
    bed.put(".gitignore", "out/\n");
    bed.put(".git/config", "needle");
    bed.put(".hidden", "needle\n");
    bed.put("out/built.rs", "needle");
    bed.put("src/a.rs", "one\r\nneedle\r\ntwo\r\nthree\r\nNeedle()\r\n");
    bed.put("src/deep/b.ts", "needle\nneedle\n");
    bed
}

#[tokio::test]
async fn grep_takes_the_arguments_of_pi_and_of_claude_code() {
    let bed = project().await;
    bed.put("../outside", "needle");
    std::os::unix::fs::symlink("../outside", bed.root.join("link")).unwrap();
    for (arguments, found) in [
        (
            json!({ "pattern": "needle", "output_mode": "count" }),
            ".hidden:1\nsrc/a.rs:1\nsrc/deep/b.ts:2\n",
        ),
        (json!({ "pattern": "^needle$", "glob": "*.{rs,go}" }), "src/a.rs:2: needle\n"),
        (
            json!({ "pattern": "needle(", "literal": true, "ignoreCase": true }),
            "src/a.rs:5: Needle()\n",
        ),
        (json!({ "pattern": "needle", "path": "out" }), "out/built.rs:1: needle\n"),
        (json!({ "pattern": "needle", "glob": "!src/**", "path": "" }), ".hidden:1: needle\n"),
        (
            json!({ "pattern": "NEEDLE", "-i": true, "type": "ts", "output_mode": "files_with_matches" }),
            "src/deep/b.ts\n",
        ),
        (
            json!({ "pattern": "two", "path": "src/a.rs", "-C": 1 }),
            "src/a.rs-2- needle\nsrc/a.rs:3: two\nsrc/a.rs-4- three\n",
        ),
        (
            json!({ "pattern": "two.*three", "multiline": true }),
            "src/a.rs:3: two\nsrc/a.rs:4: three\n",
        ),
        (
            json!({ "pattern": r"needle\nneedle" }),
            "src/deep/b.ts:1: needle\nsrc/deep/b.ts:2: needle\n",
        ),
        (
            json!({ "pattern": "eedle", "offset": 2, "head_limit": 1, "-B": 1 }),
            "src/a.rs-4- three\nsrc/a.rs:5: Needle()\n[More follows. Narrow the search, or go on with offset=3.]",
        ),
    ] {
        assert_eq!(bed.ok("grep", arguments.clone()).await, found, "{arguments}");
    }
    has(&bed.error("Grep", json!({ "pattern": "needle(" })).await, "set literal");
    has(&bed.error("grep", json!({ "pattern": "x", "path": "scr" })).await, "Did you mean src");
}

#[tokio::test]
async fn find_matches_names_or_paths() {
    let bed = project().await;
    for (arguments, found) in [
        (json!({ "pattern": "*.rs" }), "src/a.rs\n"),
        (
            json!({ "pattern": "**/*" }),
            ".gitignore\n.hidden\nsrc/\nsrc/a.rs\nsrc/deep/\nsrc/deep/b.ts\n",
        ),
        (json!({ "pattern": "./src/*" }), "src/a.rs\nsrc/deep/\n"),
        (json!({ "pattern": "*/*.ts", "path": "src" }), "src/deep/b.ts\n"),
        (json!({ "pattern": "src/a.rs" }), "src/a.rs\n"),
        (json!({ "pattern": "out/*" }), "out/built.rs\n"),
        (json!({ "pattern": bed.root.join("src/**/*.ts") }), "src/deep/b.ts\n"),
        (json!({ "pattern": "tests/**" }), "No files match: tests does not exist."),
    ] {
        assert_eq!(bed.ok("Glob", arguments.clone()).await, found, "{arguments}");
    }
    has(&bed.error("find", json!({ "pattern": "[" })).await, "not a glob");
}

#[tokio::test]
async fn ls_labels_what_searches_skip() {
    let bed = project().await;
    assert_eq!(bed.ok("ls", json!(null)).await, ".gitignore\n.hidden\nout/ (ignored)\nsrc/\n");
    assert_eq!(bed.ok("LS", json!({ "path": "src", "ignore": ["*.rs"] })).await, "deep/\n");
    has(&bed.ok("ls", json!({ "limit": 1 })).await, ".gitignore\n[More follows");
}

#[tokio::test]
async fn a_search_is_bounded_whatever_its_limit() {
    let bed = Bed::new().await;
    bed.put("many", format!("{}\n", "x".repeat(1_000)).repeat(500));
    let found = bed.ok("grep", json!({ "pattern": "x", "limit": 1_000_000 })).await;
    assert!(found.len() < 52_000);
    has(&found, "[cut: read this line for the rest]\n[More follows");
}
