//! `write` loses no update, whoever else writes and however the step is taken up again.

use muleteer_sim::{Latch, Reply, Request};
use rustix::process::Signal;
use serde_json::json;

use crate::bed::Bed;

fn read() -> Reply {
    Reply::call("read", json!({ "path": "list" }))
}

fn write(content: &str) -> Reply {
    Reply::call("write", json!({ "path": "list", "content": content }))
}

/// Adds its prompt as a line, and reads again when it is refused.
fn add_a_line(request: &Request) -> Reply {
    match request.tool_results().pop() {
        Some(last) if last.text.starts_with("Wrote") => Reply::text("Done."),
        Some(last) if !last.is_error => {
            let lines = last.text.lines().filter_map(|line| Some(line.split_once('\t')?.1));
            write(&(Vec::from_iter(lines).join("\n") + "\n" + &request.prompt() + "\n"))
        }
        _ => read(),
    }
}

#[test]
fn steps_that_each_add_a_line_keep_them_all_even_across_runs() {
    let all_have_read = Latch::new();
    let held = all_have_read.clone();
    let bed = Bed::with(move |request| match request.turn() {
        1 => add_a_line(request).held(&held),
        _ => add_a_line(request),
    });
    bed.write("list", "start\r\n")
        .workflow("await parallel([...Array(8).keys()].map((n) => () => agent(args + n)))");
    let runs = ["a", "b"].map(|name| bed.start(&["run", "w", "--args", name, "--json"]));
    bed.gateway.wait_for(32);
    all_have_read.release();
    for run in runs {
        run.wait().json(0);
    }

    let list = bed.read("list");
    let mut lines = Vec::from_iter(list.split_terminator("\r\n"));
    lines.sort_unstable();
    assert_eq!(lines.join(" "), "a0 a1 a2 a3 a4 a5 a6 a7 b0 b1 b2 b3 b4 b5 b6 b7 start");
}

#[test]
fn a_step_that_is_resumed_after_a_kill_remembers_what_it_read() {
    let killed = Latch::new();
    let held = killed.clone();
    let bed = Bed::with(move |request| match request.turn() {
        1 => add_a_line(request).held(&held),
        _ => add_a_line(request),
    });
    let live = bed.write("list", "start\n").start(&["task", "agent"]);
    bed.gateway.wait_for(2);
    live.signal(Signal::KILL);
    live.wait();
    killed.release();
    bed.write("list", "start\nuser\n").cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(bed.read("list"), "start\nuser\nagent\n");
}
