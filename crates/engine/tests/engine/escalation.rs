//! A step's way to another agent: one try on a stronger route, or a handoff within its group.

use muleteer_core::FaultKind::*;
use muleteer_core::{FaultDetail, RunStatus, StepProgress, StepSpec};
use serde_json::json;

use crate::bench::{Bench, Plan, Started, answer, fail};
use crate::script::single;
use crate::{error_message, statuses, step, step_writing};

const ESCALATE: &str = "[programs.w]\nescalate = 'acme/chat'";

/// Only `acme/chat` does the work. Each takes two turns.
fn weak_and_strong(started: &Started) -> Plan {
    match (started.model(), started.attempt.state.progress.turns) {
        ("chat", 0) => answer("done").after_turns(1),
        ("chat", _) => answer("done"),
        _ => fail(Contract).after_turns(2),
    }
}

#[test]
fn a_missed_contract_or_a_watchdog_is_escalated_with_its_fault_and_fresh_limits() {
    let with_schema = StepSpec { schema: Some(json!({"type": "object"})), ..step("go") };
    for (spec, kind) in
        [(step_writing("a", "go"), Contract), (with_schema, Contract), (step("go"), Watchdog)]
    {
        let mut bench = Bench::with(ESCALATE).on("acme/small");
        let view = bench.pass(single(spec), |started| match started.model() {
            "chat" => answer("done"),
            _ => fail(kind).after_turns(2),
        });
        assert_eq!((view.ended, view.result), (Some(RunStatus::Ok), "done".into()));
        assert_eq!(view.steps[0].attempts[1].decided_by, "escalate");
        let state = &bench.started[1].attempt.state;
        let takeover = state.takeover.clone().unwrap();
        assert!(takeover.is_escalation && takeover.fault.unwrap().kind == kind);
        assert_eq!(state.progress, StepProgress::default());
    }
}

#[test]
fn a_step_is_escalated_only_once() {
    let mut bench = Bench::with(ESCALATE);
    let view = bench.pass(single(step_writing("a", "go")), |_| fail(Contract));
    assert_eq!((view.ended, statuses(&view)), (Some(RunStatus::Failed), vec!["blocked"]));
    assert_eq!(bench.models(), ["small", "chat"]);
}

#[test]
fn no_escalate_and_missing_input_are_final() {
    for (marker, kind) in [("DRIVER-NO-ESCALATE", Contract), ("", MissingInput)] {
        let mut bench = Bench::with(ESCALATE);
        let spec = step(&format!("DRIVER-ARTIFACTS: a\n{marker}"));
        let view = bench.pass(single(spec), |_| fail(kind));
        assert_eq!((view.ended, view.error.unwrap().kind), (Some(RunStatus::Failed), kind));
        assert_eq!(bench.models(), ["small"]);
    }
}

#[test]
fn an_escalation_that_cannot_be_reached_keeps_the_first_fault() {
    let view = Bench::with(ESCALATE).pass(single(step_writing("a", "go")), |started| {
        fail(if started.model() == "chat" { Refused } else { Contract })
    });
    assert!(error_message(&view).ends_with("Contract; and then the escalation failed: Refused"));
    assert_eq!((view.ended, view.error.unwrap().kind), (Some(RunStatus::Failed), Contract));
}

#[test]
fn a_resume_carries_on_with_the_escalation_and_briefs_its_agent_once() {
    for (limit, expected) in [(40, &[false, true][..]), (60, &[false, true, false])] {
        let mut bench = Bench::with(ESCALATE);
        bench.limits.max_output_tokens = Some(limit);
        let paused = bench.pass(single(step_writing("a", "go")), weak_and_strong);
        assert_eq!(paused.ended, Some(RunStatus::Paused));
        bench.limits.max_output_tokens = None;
        let done = bench.pass(single(step_writing("a", "go")), weak_and_strong);
        assert_eq!((done.ended, done.usage.tokens.output), (Some(RunStatus::Ok), 80));
        assert!(bench.models()[1..].iter().all(|model| *model == "chat"));
        let briefed = bench.started.iter().map(|it| it.attempt.state.takeover.is_some());
        assert_eq!(Vec::from_iter(briefed), expected);
    }
}

fn small_stops_halfway(started: &Started) -> Plan {
    match started.model() {
        "small" => fail(Overloaded).after_turns(1),
        _ => answer("taken over"),
    }
}

#[test]
fn the_same_runner_continues_a_conversation_and_another_gets_a_briefing() {
    for (runner, is_briefed) in [("builtin", false), ("second", true)] {
        let group = format!(
            "[groups.g]\nroutes = [{{ model = 'acme/small' }}, {{ model = 'acme/chat', runner = '{runner}' }}]"
        );
        let mut bench = Bench::with(&group).on("#g");
        bench.pass(single(step("go")), small_stops_halfway);
        let state = &bench.started[1].attempt.state;
        assert_eq!((state.takeover.is_some(), state.progress.turns), (is_briefed, 1));
    }
}

#[test]
fn with_handoff_off_a_half_done_step_waits_for_a_resume() {
    let mut bench = Bench::with("[programs.w]\nhandoff = false").on("#pair");
    let paused = bench.pass(single(step("go")), small_stops_halfway);
    assert!(error_message(&paused).contains("`handoff` is off"));
    assert_eq!(paused.error.unwrap().detail, Some(FaultDetail::HandoffOff));
    assert_eq!((paused.ended, bench.models()), (Some(RunStatus::Paused), vec!["small"]));
    assert_eq!(bench.pass(single(step("go")), small_stops_halfway).result, "taken over");
}
