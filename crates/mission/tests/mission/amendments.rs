//! What the user may do to a mission between passes.

use muleteer_mission::TaskSpec;

use super::*;

fn spec(task: Value) -> TaskSpec {
    serde_json::from_value(task).unwrap()
}

#[test]
fn the_user_is_held_to_the_planners_rules() {
    let mut run = Run::new(json!([task("done", &[]), task("a", &[]), task("b", &["a"])]), &[]);
    run.order(Order::Draft);
    assert_eq!(
        run.order(Order::Run("done".into())),
        End::Paused("the mission has 2 tasks left".into())
    );

    for (amendment, reason) in [
        (Amendment::Edit(spec(task("a", &["b"]))), "a cycle"),
        (Amendment::Remove("a".into()), "depends on unknown task `a`"),
        (Amendment::Add(spec(task("a", &[]))), "duplicate"),
        (Amendment::Edit(spec(task("done", &[]))), "is done"),
        (Amendment::Answer("Yes".into()), "no open question"),
    ] {
        let refusal = run.amend(amendment).unwrap_err().message;
        assert!(refusal.contains(reason), "{refusal}");
    }
    for (order, reason) in [
        (Order::Run("c".into()), "no task `c`"),
        (Order::Verify(Some("a".into())), "no finished work"),
        (Order::Verify(None), "no check to run"),
    ] {
        let refusal = run.mission().admit_order(order).unwrap_err().message;
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn proposed_evidence_is_the_users_to_accept_until_it_is_stale() {
    let mut run = Run::new(json!([task("a", &[]), task("b", &[])]), &[])
        .answering(|step, _| (step != "plan").then(|| blocked(&format!("{step} is odd"))));
    run.order(Order::Draft);
    run.order(Order::Run("a".into())).assert_failed("task a is blocked");
    assert_eq!(run.stages(), ["a blocked", "b waiting"]);

    run.amend(Amendment::Accept("e1".into())).unwrap();
    run.order(Order::Run("b".into())).assert_failed("task b is blocked");
    run.assert_told("implement-b", "implement-a is odd");

    run.amend(Amendment::Edit(spec(task("b", &[])))).unwrap();
    let states = json!([["accepted", "user"], ["stale", null]]);
    assert_eq!(run.evidence(&["state", "accepted_by"]), states);
    let refusal = run.amend(Amendment::Accept("e2".into())).unwrap_err().message;
    assert!(refusal.contains("is stale"), "{refusal}");
}

#[test]
fn a_cancelled_mission_takes_no_amendment_and_no_pass() {
    let mut run = Run::new(json!([task("a", &[])]), &[]);
    run.order(Order::Draft);
    run.facts.push(Fact::Cancelled.stored());
    assert_eq!(
        run.amend(Amendment::Remove("a".into())).unwrap_err().message,
        "the mission was cancelled"
    );
    assert_eq!(run.pass(), End::Failed("the mission was cancelled".into()));
}
