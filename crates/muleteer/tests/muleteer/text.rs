//! Text reaches agents as it was given, however the run is started or taken up.

use std::fs;

use muleteer_sim::{Latch, Reply};
use rustix::process::Signal;
use serde_json::json;

use crate::bed::{Bed, eventually, of_steps};

const DATA: &str = "../home/.local/share/muleteer";

fn token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

pub(crate) fn assert_is_not_stored(bed: &Bed, secret: &str) {
    for file in bed.path(DATA).read_dir().unwrap().map(|file| file.unwrap().path()) {
        let stored = fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&stored).contains(secret), "{}", file.display());
    }
}

#[test]
fn a_detached_run_gets_a_token_shaped_word_in_its_prompt_and_its_check() {
    let bed = Bed::new();
    let (prompt, check) =
        (format!("Use {}", token()), format!("printf {} | wc -c | grep 40", token()));
    bed.cli(&["task", &prompt, "--check", &check, "--detach", "--json"]).json(0);
    let status = || bed.cli(&["status", "r1", "--json"]).json(0)["status"].take();
    assert_eq!(eventually("the run's end", || Some(status()).filter(|it| it != "running")), "ok");
    assert_eq!(bed.prompts(), [prompt]);
    assert_is_not_stored(&bed, &token());
}

#[test]
fn a_resumed_run_gets_its_args_back_or_is_refused() {
    let killed = Latch::new();
    let held = killed.clone();
    let bed =
        Bed::with(move |request| match (request.prompt().starts_with("two"), request.turn()) {
            (true, 0) => Reply::call("ls", json!({})),
            (true, _) => Reply::text("Done.").held(&held),
            (false, _) => Reply::text("Done."),
        });
    bed.workflow("await agent(`one ${args}`); await agent(`two ${args}`)");
    let start = ["run", "w", "--args", &token(), "--run", "r1", "--json"];
    let live = bed.start(&start);
    bed.gateway.wait_for(3);
    live.signal(Signal::KILL);
    live.wait();
    killed.release();

    let resumed = bed.cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(of_steps(&resumed, "/status"), json!(["reused", "ok"]));
    assert_eq!(bed.prompts()[3..], [format!("two {}", token())]);
    assert_is_not_stored(&bed, &token());

    fs::remove_file(bed.path(DATA).join("sealing.key")).unwrap();
    let refused = bed.cli(&["resume", "r1", "--json"]).json(2);
    assert!(refused["error"]["hint"].as_str().unwrap().contains("--run r1"), "{refused}");
    assert_eq!(of_steps(&bed.cli(&start).json(0), "/status"), json!(["reused", "reused"]));
}
