//! What a later pass reuses, and what it runs again.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use muleteer_core::{
    AgentType, AttemptEvent, Event, FaultKind, Reply, Request, RunStatus, StepOptions, StepSpec,
};
use serde_json::{Value, json};

use crate::bench::{Bench, Plan, Started, answer, echo, fail};
use crate::script::{Script, in_turn, script, single, together};
use crate::{statuses, step};

/// A step whose prompt is in upper case changes a file.
fn capitals_write(started: &Started) -> Plan {
    let writes = started.prompt().chars().all(char::is_uppercase);
    if writes { echo(started).after_writing("f") } else { echo(started) }
}

fn chain(bench: &mut Bench, prompts: &[&str]) -> Vec<&'static str> {
    statuses(&bench.pass(in_turn(prompts.iter().copied().map(step)), capitals_write))
}

#[test]
fn an_edit_reruns_what_follows_it() {
    let mut bench = Bench::new();
    assert_eq!(chain(&mut bench, &["a", "b", "c"]), ["ok", "ok", "ok"]);
    assert_eq!(chain(&mut bench, &["a", "x", "c"]), ["reused", "ok", "ok"]);
    assert_eq!(chain(&mut bench, &["a", "b", "c"]), ["reused", "reused", "reused"]);
    assert_eq!(bench.prompts(), ["a", "b", "c", "x", "c"]);
}

#[test]
fn an_answer_stays_discarded_once_files_may_have_changed() {
    let mut bench = Bench::new();
    chain(&mut bench, &["first", "A", "check"]);
    chain(&mut bench, &["first", "B", "check"]);
    assert_eq!(chain(&mut bench, &["first", "A", "check"]), ["reused", "ok", "ok"]);
}

#[test]
fn the_discard_is_durable_before_the_change() {
    let mut bench = Bench::new();
    chain(&mut bench, &["a"]);
    bench.crash_on =
        |event| matches!(event, Event::Progress { event: AttemptEvent::ToolStarted { .. }, .. });
    assert_eq!(chain(&mut bench, &["B"]), ["running"]);
    assert_eq!(chain(&mut bench, &["a"]), ["ok"]);
}

#[test]
fn labels_and_routes_do_not_count_but_schemas_and_agents_do() {
    let mut bench = Bench::new();
    let mut status = |spec| statuses(&bench.pass(single(spec), echo))[0];
    let as_agent = |prompt: &str| {
        let agent = AgentType { prompt: prompt.into(), ..AgentType::default() };
        StepSpec { agent: Some(Arc::new(agent)), ..step("a") }
    };
    assert_eq!(status(as_agent("Be brief.")), "ok");
    let (label, model) = (Some("new".into()), Some("acme/chat".into()));
    assert_eq!(status(StepSpec { label, model, ..as_agent("Be brief.") }), "reused");
    assert_eq!(status(StepSpec { schema: Some(json!({})), ..as_agent("Be brief.") }), "ok");
    assert_eq!(status(as_agent("Be thorough.")), "ok");
}

#[test]
fn a_fixed_key_outlasts_any_change_to_its_step_or_to_earlier_ones() {
    let fixed = |prompt| {
        let options = StepOptions { fixed_key: Some("plan".into()), ..StepOptions::default() };
        StepSpec { options, ..step(prompt) }
    };
    let mut bench = Bench::new();
    bench.pass(single(fixed("old")), echo);
    assert_eq!(bench.pass(in_turn([step("a"), fixed("new")]), echo).result, json!(["a", "old"]));
}

#[test]
fn calls_that_are_alike_keep_their_own_answers() {
    let mut bench = Bench::new();
    for _ in 0..2 {
        let count = |started: &Started| answer(&started.index.to_string());
        assert_eq!(bench.pass(together(["a"; 3].map(step)), count).result, json!(["0", "1", "2"]));
    }
    assert_eq!(bench.started.len(), 3);
}

#[test]
fn a_lost_step_reruns_itself_and_what_waited_but_not_other_lanes() {
    async fn lanes(s: &Script) -> Reply {
        let lane = async |[first, second]: [&str; 2]| {
            json!([s.agent(first).await.unwrap(), s.agent(second).await.unwrap()])
        };
        let lanes = join_all([["x1", "x2"], ["y1", "y2"]].map(lane)).await;
        Ok(json!([lanes, s.agent("end").await?]))
    }
    let mut bench = Bench::new();
    let first = bench.pass(script(lanes), |started| match started.prompt() {
        "x1" => fail(FaultKind::Refused),
        _ => echo(started),
    });
    assert_eq!(first.result, json!([[[null, "x2"], ["y1", "y2"]], "end"]));

    bench.started.clear();
    let second = bench.pass(script(lanes), |started| echo(started).after_writing("f"));
    assert_eq!(second.result, json!([[["x1", "x2"], ["y1", "y2"]], "end"]));
    assert_eq!(bench.prompts(), ["x1", "x2", "end"]);
    assert_eq!(second.steps[0].attempts.len(), 2);
}

#[test]
fn saved_answers_come_in_the_order_in_which_they_finished_and_before_live_ones() {
    let finishing_order = |prompts: &'static [&'static str]| {
        script(async move |s| {
            let order = RefCell::new(Vec::new());
            let lane = async |prompt: &&str| {
                let answer = s.agent(prompt).await.unwrap();
                order.borrow_mut().push(answer);
            };
            join_all(prompts.iter().map(lane)).await;
            Ok(order.take().into())
        })
    };
    let agent = |it: &Started| echo(it).after_millis(if it.prompt() == "slow" { 100 } else { 0 });
    let mut bench = Bench::new();
    let first = bench.pass(finishing_order(&["slow", "quick"]), agent);
    assert_eq!(first.result, json!(["quick", "slow"]));
    let second = bench.pass(finishing_order(&["new", "slow", "quick"]), agent);
    assert_eq!((second.result, bench.started.len()), (json!(["quick", "slow", "new"]), 3));
}

#[test]
fn timers_and_spending_replay() {
    async fn race(s: &Script) -> Reply {
        s.request(Request::ClearTimer(s.timer(Duration::from_millis(1)).0));
        let mut seen = vec![s.agent("a").await?, s.spent.get().into()];
        let winner = select(s.agent("never"), s.timer(Duration::from_millis(20)).1).await;
        seen.push(matches!(winner, Either::Right(_)).into());
        seen.push(s.agent(&format!("spent {}", s.spent.get())).await?);
        seen.push(s.spent.get().into());
        Ok(Value::Array(seen))
    }
    let agent = |it: &Started| echo(it).after_millis(if it.prompt() == "never" { 9999 } else { 5 });
    let (mut bench, result) = (Bench::new(), json!(["a", 20, true, "spent 20", 40]));
    assert_eq!(bench.pass(script(race), agent).result, result);

    // The script reaches its end from the journal alone, so the step that lost the race never starts.
    let again = bench.pass(script(race), agent);
    assert_eq!(statuses(&again), ["reused", "cancelled", "reused"]);
    assert_eq!((again.result, again.steps[1].attempts.len()), (result, 1));
}

#[test]
fn a_lost_step_continues_its_conversation_unless_that_is_what_failed() {
    for (kind, ended, messages) in
        [(FaultKind::Refused, RunStatus::Partial, 3), (FaultKind::Contract, RunStatus::Failed, 0)]
    {
        let mut bench = Bench::new();
        assert_eq!(bench.pass(single(step("a")), |_| fail(kind).after_turns(2)).ended, Some(ended));
        assert_eq!(bench.pass(single(step("a")), echo).ended, Some(RunStatus::Ok));
        assert_eq!(bench.started[1].attempt.state.history.len(), messages);
    }
}
