//! A source's other requests, and the ways in which it can fail to end.

use std::time::Duration;

use muleteer_core::{Event, Request, RunStatus, Source, StepSpec};
use muleteer_engine::run::RunInput;
use muleteer_routing::Overrides;
use serde_json::json;

use crate::bench::{Bench, echo};
use crate::script::script;
use crate::{error_message, router, step};

fn failure(source: Box<dyn Source>) -> String {
    let view = Bench::new().pass(source, echo);
    assert_eq!(view.ended, Some(RunStatus::Failed));
    error_message(&view).to_owned()
}

#[test]
fn an_endless_loop_of_timers_fails() {
    let timers = script(async |s| {
        loop {
            s.timer(Duration::from_secs(1)).1.await?;
        }
    });
    assert!(failure(timers).contains("10000 timers"));
}

#[test]
fn an_endless_loop_of_malformed_steps_fails() {
    let malformed = script(async |s| {
        loop {
            s.run(StepSpec { contract: Some(json!(7)), ..step("a") }).await.unwrap_err();
        }
    });
    assert!(failure(malformed).contains("10000 calls that cannot run"));
}

#[test]
fn a_cleared_timer_is_not_waited_for() {
    let cleared = script(async |s| {
        let (call, fired) = s.timer(Duration::MAX);
        s.request(Request::ClearTimer(call));
        fired.await
    });
    assert!(failure(cleared).contains("can never happen"));
}

#[test]
fn a_verdict_is_recorded_once_across_resumes_unless_it_changes() {
    let mut bench = Bench::new();
    for passed in [false, false, true, true] {
        let judge_twice = script(async |s| {
            let (call, reply) =
                s.call(|call| Request::Step { call, spec: step("a").into(), flaw: None });
            let reply = reply.await;
            s.request(Request::Judge { call, passed });
            s.request(Request::Judge { call, passed });
            reply
        });
        assert_eq!(bench.pass(judge_twice, echo).steps[0].passed, Some(passed));
    }
    let verdicts = bench.journal.iter().filter_map(|record| match record.event {
        Event::StepJudged { passed, .. } => Some(passed),
        _ => None,
    });
    assert_eq!(Vec::from_iter(verdicts), [false, true]);
}

#[test]
fn an_interrupted_pass_cancels_its_chore_and_ends_only_after_it() {
    let (mut bench, router) = (Bench::new(), router("", Overrides::default()));
    let merge = script(async |s| s.call(|call| Request::Chore { call, chore: "m".into() }).1.await);
    let mut run = bench.begin(&router, merge);
    let (call, _) = bench.tick(&mut run, [RunInput::Start]).chores.remove(0);

    let stopping = bench.tick(&mut run, [RunInput::Interrupt]);
    assert!(stopping.cancel && !stopping.finished);
    let last = bench.tick(&mut run, [RunInput::ChoreEnded { call, reply: Ok(json!(null)) }]);
    assert!(last.finished);
    assert!(matches!(
        last.records[0].event,
        Event::PassEnded { status: RunStatus::Interrupted, .. }
    ));
}
