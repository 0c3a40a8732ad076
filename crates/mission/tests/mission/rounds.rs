//! Checks, reviews, repairs and their bounds.

use super::*;

fn no_replan(bounds: &mut Bounds) {
    bounds.max_replans = 0;
}

#[test]
fn a_goal_that_cannot_be_met_ends_within_its_bounds() {
    let a = with(task("a", &[]), "checks", json!(["has a"]));
    let mut run = Run::new(json!([a, task("b", &[])]), &["has a b"])
        .bounded(|bounds| (bounds.max_repairs, bounds.max_replans) = (1, 1))
        .answering(|step, prompt| prompt.contains("# Your task: a").then(|| wrote(step)));

    let failure = End::Failed(
        "the goal is not met: task a is blocked (the check `has a` fails; max_repairs is 1); \
         the check `has a b` fails on the branch; no new plan may be made, as max_replans is 1"
            .into(),
    );
    assert_eq!(run.pass(), failure);
    assert_eq!(run.pass(), failure);
    let count = |start| run.step_names().iter().filter(|name| name.starts_with(start)).count();
    assert_eq!(["plan", "implement-a", "repair-a"].map(count), [2, 2, 2]);
    run.assert_told("plan-2", "- a (implementation, blocked)");
    assert_eq!(run.mission().tip, "b base");
}

#[test]
fn repairs_stop_when_one_changes_nothing() {
    let mut run = Run::new(json!([task("a", &[])]), &["has a"])
        .bounded(no_replan)
        .answering(|_, prompt| prompt.contains("# Your task").then(|| wrote("")));
    let end = run.pass();
    end.assert_failed("no file was changed, and `has a` still fails");
    end.assert_failed("a repair changed nothing");
    assert_eq!(run.step_names(), ["plan", "implement-a", "review-a", "repair-a"]);
}

#[test]
fn merged_work_that_fails_a_check_is_repaired() {
    let mut run = Run::new(json!([task("a", &[])]), &["has a b"])
        .answering(|step, _| (step == "repair-merged-work").then(|| wrote("b")));
    assert_eq!(run.pass(), End::Completed);
    run.assert_told("repair-merged-work", "missing: b");
    assert_eq!(run.stages(), ["a done", "merged-work done"]);
    assert_eq!(run.mission().results(), [check("has a b", "a b")]);
}

#[test]
fn a_merge_conflict_gets_a_worker_and_a_review_and_uses_up_no_repair() {
    let mut run = Run::new(json!([task("a", &[]), task("b", &[])]), &[])
        .bounded(|bounds| bounds.max_repairs = 0)
        .answering(|step, _| step.starts_with("implement").then(|| wrote("NEWS")));
    assert_eq!(run.pass(), End::Completed);
    run.assert_told("repair-b", "conflict markers");
    assert_eq!(run.step_names()[5..], ["repair-b", "review-b-2"]);
}

#[test]
fn a_verification_task_reviews_the_whole_branch_and_its_rejection_is_repaired() {
    let audit = with(task("audit", &["a"]), "role", json!("verification"));
    let mut run = Run::new(json!([task("a", &[]), audit]), &[]).answering(|step, _| {
        (step == "review-audit").then(|| review("reject", &["audit is right"], "failed"))
    });
    assert_eq!(run.pass(), End::Completed);
    assert_eq!(run.step_names()[3..], ["review-audit", "repair-audit", "review-audit-2"]);
    run.assert_told("review-audit", "# The diff\n> +a");
    run.assert_told("repair-audit", "Explain it");
    assert_eq!(run.mission().tip, "a audit base");
}

#[test]
fn a_review_that_does_not_name_a_criterion_is_asked_for_once_more() {
    let plan = json!([with(task("a", &[]), "criteria", json!(["It adds", "It is short"]))]);
    for (named, passes) in [
        (&["Sums are right", "it is short."][..], true),
        (&["It is short", "It is tidy"], false),
        (&["It adds"], false),
    ] {
        let mut run = Run::new(plan.clone(), &[]).bounded(no_replan).answering(move |step, _| {
            step.starts_with("review").then(|| review("pass", named, "satisfied"))
        });
        assert_eq!(run.pass() == End::Completed, passes, "{named:?}");
        assert_eq!(run.step_names(), ["plan", "implement-a", "review-a", "review-a-2"]);
        run.assert_told("review-a-2", "reworded these criteria\n- It ");
    }
}

#[test]
fn a_step_that_no_route_finishes_uses_up_no_repair() {
    let mut run = Run::new(json!([task("a", &[])]), &[])
        .answering(|step, _| (step == "implement-a").then_some(Value::Null));
    assert_eq!(run.pass(), End::Failed("no route could finish step implement-a".into()));

    let mut run = run.answering(|_, _| None);
    assert_eq!(run.pass(), End::Completed);
    assert_eq!(run.step_names(), ["plan", "implement-a", "implement-a", "review-a"]);
    assert_eq!(run.mission().tasks[0].repairs, 0);
}

#[test]
fn a_mission_resumes_from_any_fact_to_the_same_end() {
    let a = with(task("a", &["look"]), "checks", json!(["has a"]));
    let mut run = Run::new(json!([investigation("look"), a]), &["has a merged-work"])
        .answering(|step, _| (step == "implement-a").then(|| wrote("draft")));
    assert_eq!(run.pass(), End::Completed);

    let whole = run.facts.clone();
    for cut in 2..whole.len() {
        run.facts.truncate(cut);
        assert_eq!(run.pass(), End::Completed);
        assert_eq!(run.facts, whole, "cut at {cut}");
    }
}
