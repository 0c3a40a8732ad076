//! Input past a limit, a reader that goes away, and a system that has little to give.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use muleteer_sim::Reply;
use serde_json::json;

use crate::bed::{Bed, KEY, META};

const ENDLESS: &str = "/dev/zero";
const SETTINGS: &str = "../home/.config/muleteer/config.toml";

#[track_caller]
fn assert_refused(bed: &Bed, arguments: &[&str], cause: &str) {
    let ran = bed.launch(bed.command(arguments).stdin(File::open(ENDLESS).unwrap())).wait();
    assert!(ran.exit == Some(2) && ran.stderr.contains(cause), "{arguments:?}: {ran}");
}

#[test]
fn endless_input_is_refused() {
    let bed = Bed::new();
    bed.workflow("return 1");
    assert_refused(&bed, &["task", "-"], "16 MiB");
    assert_refused(&bed, &["run", "w", "--arg-file", "a=/dev/zero"], "16 MiB");
    bed.write("large.js", format!("{META}//{}", "x".repeat(1 << 20)));
    assert_refused(&bed, &["run", "large.js"], "1 MiB");

    std::fs::remove_file(bed.path(SETTINGS)).unwrap();
    symlink(ENDLESS, bed.path(SETTINGS)).unwrap();
    assert_refused(&bed, &["run", "w"], "16 MiB");
    assert_refused(&bed, &["groups", "create", "a"], "16 MiB");
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let bed = Bed::new();
    bed.workflow("return 1");
    for depth in [101, 5_000] {
        assert_refused(&bed, &["run", "w", "--args", &nested(depth)], "100 deep");
    }
    bed.settings(&format!("[limits]\nretries = {}", nested(50_000)));
    assert_refused(&bed, &["run", "w"], "nest it less deeply");
    bed.settings("").workflow(&format!("return {}", nested(50_000)));
    assert_refused(&bed, &["run", "w"], "nest");
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_stop_a_run() {
    let bed = Bed::new();
    bed.workflow("log('a line'); return agent('a')");
    for arguments in
        ["run w", "status", "status r1 --json", "logs r1", "logs r1 a", "plan w", "--help"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = bed.command(&arguments.split(' ').collect::<Vec<_>>());
        command.stderr(writer.try_clone().unwrap()).stdout(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{arguments}");
    }
    assert_eq!(bed.cli(&["status", "r1", "--json"]).json(0)["result"], "Done.");
}

#[test]
fn few_open_files_slow_a_run_down_and_lose_no_step() {
    let bed = Bed::with(|request| match request.turn() {
        0 if request.prompt().ends_with('0') => {
            Reply::call("bash", json!({ "command": "echo hi" }))
        }
        0 => Reply::call("write", json!({ "path": request.prompt(), "content": "x" })),
        _ => Reply::text(request.tool_results()[0].is_error.to_string()),
    });
    bed.workflow(
        "const answers = await parallel([...Array(100).keys()].map((n) => () => agent(`f${n}`)))
         return answers.filter((failed) => failed !== 'false')",
    );
    let mut command = bed.sealed("sh");
    command.args(["-c", r#"ulimit -n 64; exec "$@""#, "sh", env!("CARGO_BIN_EXE_muleteer")]);
    command.args(["run", "w", "--json", "--concurrency", "100"]).env("ACME_KEY", KEY);
    let ran = bed.launch(command.stdin(Stdio::null())).wait();
    assert_eq!(ran.json(0)["result"], json!([]));
    assert!(ran.stderr.contains("ulimit -n"), "{ran}");
}

#[test]
fn too_few_open_files_for_one_step_are_named_as_the_cause() {
    let bed = Bed::new();
    bed.workflow("return agent('a')");
    for verb in ["run", "drill"] {
        let mut command = bed.sealed("sh");
        command.args(["-c", r#"ulimit -n 30; exec "$@""#, "sh", env!("CARGO_BIN_EXE_muleteer")]);
        let ran = bed.launch(command.args([verb, "w"]).stdin(Stdio::null())).wait();
        assert!(ran.exit == Some(2) && ran.stderr.contains("only 30 files"), "{ran}");
    }
}

#[test]
fn a_long_conversation_takes_room_in_proportion() {
    let stored = |turns: usize| {
        let bed = Bed::with(move |request| match request.turn() {
            turn if turn < turns => Reply::call(
                "write",
                json!({ "path": format!("f{turn}"), "content": "x".repeat(2_000) }),
            ),
            _ => Reply::text("done"),
        });
        bed.run("return agent('a')", &[]).json(0);
        let files = bed.path("../home/.local/share/muleteer").read_dir().unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>()
    };
    assert!(stored(80) < 4 * stored(20));
}
