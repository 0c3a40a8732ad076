//! `kill -9` at any moment.

use std::collections::HashSet;
use std::time::Duration;

use muleteer_sim::Reply;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{echo, status};
use crate::bed::Bed;

const LANES: usize = 12;
const REQUESTS: usize = LANES * 3 * 2;

/// The labels of the steps that the journal shows as finished.
fn finished(document: &Value) -> impl Iterator<Item = String> {
    let steps = document["steps"].as_array().into_iter().flatten();
    let finished = steps.filter(|step| step["status"] == "ok" || step["status"] == "reused");
    finished.map(|step| step["label"].as_str().unwrap().to_owned())
}

#[test]
fn no_finished_step_is_paid_for_again() {
    for seed in 0..2 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bed = Bed::with(|request| match request.turn() {
            0 => Reply::call("write", json!({ "path": request.prompt(), "content": "x" })),
            _ => echo(request),
        });
        bed.workflow(&format!(
            "const stage = name => previous => agent(previous + name)
             return pipeline([...Array({LANES}).keys()], stage('a'), stage('b'), stage('c'))"
        ));
        let run = ["run", "w", "--run", "r1", "--concurrency", "4", "--json"];

        // What had finished at each kill, and how many requests had been made by then.
        let mut kills: Vec<(HashSet<String>, usize)> = Vec::new();
        while bed.gateway.count() < REQUESTS - 10 {
            let target = bed.gateway.count() + random.usize(..10);
            let live = bed.start(&run);
            bed.gateway.wait_for(target);
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            live.signal(Signal::KILL);
            live.wait();
            kills.push((finished(&status(&bed)).collect(), bed.gateway.count()));
        }

        let expected: Value = (0..LANES).map(|lane| format!("{lane}abc")).collect();
        assert_eq!(bed.cli(&run).json(0)["result"], expected, "seed {seed}");
        let requests = bed.gateway.requests();
        assert!(requests.len() <= REQUESTS + 4 * kills.len(), "only requests in flight repeat");
        for (finished, before) in kills {
            let again = requests[before..].iter().find(|each| finished.contains(&each.prompt()));
            assert!(again.is_none(), "seed {seed}: {again:?}");
        }
    }
}
