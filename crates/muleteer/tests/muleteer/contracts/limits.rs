//! A step's limits hold through compaction, retries and resumes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use muleteer_sim::Reply;
use serde_json::json;

use super::message;
use crate::bed::Bed;

/// A model that overflows once it has taken `window` turns, and gives `failure` once after each
/// compaction. `reply` gets the number of the turn. Also gives the count of its turns.
fn bed_with_small_window(
    window: usize,
    failure: Option<Reply>,
    reply: impl Fn(usize) -> Reply + Send + Sync + 'static,
) -> (Bed, Arc<AtomicUsize>) {
    let (turns, was_compacted) = (Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let counter = turns.clone();
    let bed = Bed::with(move |request| {
        if request.tool_names().is_empty() {
            was_compacted.store(true, Relaxed);
            return Reply::text("A summary.");
        }
        match &failure {
            Some(failure) if was_compacted.swap(false, Relaxed) => failure.clone(),
            // Ends a step whose limit does not hold.
            _ if counter.load(Relaxed) == 30 => Reply::bad_request(),
            _ if request.turn() >= window => Reply::context_overflow(),
            _ => reply(counter.fetch_add(1, Relaxed)),
        }
    });
    (bed, turns)
}

fn explore(turn: usize) -> Reply {
    Reply::call("ls", json!({"limit": turn + 1}))
}

#[test]
fn turns_are_counted_through_compaction_and_retries() {
    let (bed, turns) = bed_with_small_window(3, Some(Reply::server_error()), explore);
    let run = bed.settings("[limits]\nmax_turns = 8").run("await agent('go')", &[]).json(1);
    assert!(message(&run).contains("within its 8 turns"), "{run}");
    assert_eq!(turns.load(Relaxed), 8);
}

#[test]
fn turns_are_counted_through_compaction_and_a_resume() {
    let (bed, turns) = bed_with_small_window(3, Some(Reply::quota()), explore);
    bed.settings("[limits]\nmax_turns = 5").run("await agent('go')", &[]).json(4);
    let run = bed.cli(&["resume", "r1", "--json"]).json(1);
    assert!(message(&run).contains("within its 5 turns"), "{run}");
    assert_eq!(turns.load(Relaxed), 5);
}

#[test]
fn a_miss_is_explained_once_though_the_explanation_is_compacted() {
    let (bed, answers) = bed_with_small_window(1, None, |_| Reply::text("Done."));
    let run = bed.run("await agent('DRIVER-ARTIFACTS: a')", &[]).json(1);
    assert_eq!((&run["error"]["kind"], answers.load(Relaxed)), (&json!("contract"), 2));
}

#[test]
fn reminders_and_invalid_answers_are_counted_through_compaction() {
    let ask = "await agent('go', { schema: { type: 'object', required: ['n'] } })";
    for (text, most) in [("prose", 2), ("```json\n{}\n```", 5)] {
        let (bed, answers) = bed_with_small_window(1, None, move |_| Reply::text(text));
        let run = bed.run(ask, &[]).json(1);
        assert_eq!((&run["error"]["kind"], answers.load(Relaxed)), (&json!("contract"), most));
    }
}

#[test]
fn a_check_is_blamed_for_its_exit_code_and_not_for_its_output() {
    let blames_model = |check: &str| {
        let body = format!("await agent('go', {{ contract: {{ checks: [{}] }} }})", json!(check));
        let run = Bed::new().run(&body, &[]).json(1);
        run["error"]["hint"].as_str().unwrap().contains("--model")
    };
    let checks = ["echo '[Exit code 127]'; false", "exit 126", "no-such-program"];
    assert_eq!(checks.map(blames_model), [true, false, false]);
}
