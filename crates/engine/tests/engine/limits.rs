//! Limits pause a run, and higher ones let it go on.

use muleteer_core::{FaultKind, RunStatus};
use muleteer_engine::Limits;

use crate::bench::{Bench, Started, answer, echo};
use crate::script::{fan_out, single};
use crate::{default_limits, error_message, statuses, step, step_on};

#[test]
fn each_limit_pauses_and_a_higher_one_resumes() {
    let serial = || Limits { concurrency: 1, ..default_limits() };
    for (flag, low) in [
        ("--max-steps", Limits { max_steps: 2, ..serial() }),
        ("--max-output-tokens", Limits { max_output_tokens: Some(40), ..serial() }),
        ("--max-cost", Limits { max_cost: Some(0.03), ..serial() }),
    ] {
        let mut bench = Bench { limits: low, ..Bench::new() };
        let paused = bench.pass(fan_out(4), echo);
        assert_eq!(statuses(&paused), ["ok", "ok", "pending", "pending"]);
        let fault = paused.error.unwrap();
        assert_eq!(fault.kind, FaultKind::Budget);
        assert!(fault.hint.unwrap().contains(&format!("resume r1 {flag}")));

        assert_eq!(bench.pass(fan_out(4), echo).ended, Some(RunStatus::Paused));
        assert_eq!(bench.started.len(), 2, "the limit counts over all passes");
        bench.limits = serial();
        let done = bench.pass(fan_out(4), echo);
        assert_eq!(statuses(&done), ["reused", "reused", "ok", "ok"]);
        assert_eq!((bench.started.len(), done.usage.tokens.output), (4, 80));
    }
}

#[test]
fn a_limit_pauses_a_step_between_turns_and_a_resume_continues_it() {
    let mut bench = Bench::new();
    let five_turns =
        |it: &Started| answer("done").after_turns(4 - it.attempt.state.progress.turns as usize);
    bench.limits.max_output_tokens = Some(30);
    let paused = bench.pass(single(step("a")), five_turns);
    assert_eq!((paused.ended, paused.usage.tokens.output), (Some(RunStatus::Paused), 40));

    bench.limits.max_output_tokens = Some(1000);
    let done = bench.pass(single(step("a")), five_turns);
    assert_eq!((done.result, done.usage.tokens.output), ("done".into(), 100));
    assert_eq!(bench.started[1].attempt.state.history.len(), 3, "the prompt and two turns");
}

#[test]
fn a_run_that_finishes_on_its_limit_is_ok() {
    let mut bench = Bench::new();
    (bench.limits.max_steps, bench.limits.max_output_tokens) = (1, Some(5));
    assert_eq!(bench.pass(single(step("a")), echo).ended, Some(RunStatus::Ok));
}

#[test]
fn a_limit_on_cost_refuses_an_unpriced_route() {
    let mut bench = Bench::with(
        "[groups.mixed]\nroutes = [{ model = 'acme/unpriced' }, { model = 'acme/chat' }]",
    );
    bench.limits.max_cost = Some(1.0);
    let halted = bench.pass(single(step_on("acme/unpriced", "a")), echo);
    assert_eq!(halted.ended, Some(RunStatus::Failed));
    assert!(error_message(&halted).contains("no known price"));
    bench.new_run().pass(single(step_on("#mixed", "a")), echo);
    assert_eq!(bench.models(), ["chat"]);
}
