//! Whatever the order of replies, the faults and the crashes, a run ends as a clean one does.

use fastrand::Rng;
use rustix::process::Signal;

use super::workload::{Work, Workload};

#[test]
fn random_workflows_end_as_clean_runs_do_and_repeat_nothing() {
    for seed in 0..8 {
        let mut clean = Workload::new(seed, Work::Tool, false);
        let expected = clean.finish();
        let (steps, requests) = (expected.1.len(), clean.bed.gateway.count());

        let mut random = Rng::with_seed(seed);
        let mut run = Workload::new(seed, Work::Tool, true);
        let allowed = random.usize(1..steps);
        let paused = run.start(&["--max-steps", &allowed.to_string()]).wait().json(4);
        let started = paused["steps"].as_array().unwrap().iter().filter(|it| it["status"] == "ok");
        assert!(started.count() <= allowed, "seed {seed}");
        run.take_stock();

        for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
            // No run ends in fewer requests than the clean one, so this moment does come.
            let moment = (run.bed.gateway.count() + random.usize(1..8)).min(requests);
            let live = run.start(&["--max-steps", "1000"]);
            run.bed.gateway.wait_for(moment);
            live.signal(signal);
            live.wait();
            run.take_stock();
        }
        assert_eq!(run.finish(), expected, "seed {seed}");
    }
}
