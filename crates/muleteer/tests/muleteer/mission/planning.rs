//! What a planner may and may not do.

use serde_json::json;

use super::*;

#[test]
fn an_unsound_plan_is_refused_and_the_planner_is_told_why() {
    let bed = project_with(honest_plan(), |agent, request, reply| {
        if agent != Agent::Planner || request.prompt().contains("a cycle: a -> b -> a") {
            return reply;
        }
        let [a, b] = [("a", "b"), ("b", "a")]
            .map(|(id, other)| with(task(id, "", ""), "depends_on", json!([other])));
        deliver(json!({"tasks": [a, b]}))
    });
    bed.start_mission(&["--draft"]).json(4);
    assert_eq!(
        bed.shown("tasks", &["id", "state"]),
        json!([["add", "waiting"], ["mul", "waiting"]])
    );
    assert_eq!(bed.gateway.count(), 2);
    assert!(bed.prompts()[0].contains("add gives 0"), "it sees how the checks stand");
}

#[test]
fn a_planner_cannot_declare_the_goal_met_or_outgrow_its_profile() {
    for (plan, reason) in
        [(json!([]), "cannot declare the goal met"), (honest_plan(), "max_tasks is 1")]
    {
        let bed = project(plan);
        bed.settings("[missions.default]\nmax_tasks = 1\nchecks = ['true']");
        let run = bed.cli(&["mission", "start", "Go", "--run", "m", "--json"]).json(1);
        assert_says(&run["error"]["message"], reason);
        assert_eq!(bed.gateway.count(), 3);
        assert_eq!(bed.shown("results", &["command"]), json!([["true"]]));
    }
}

#[test]
fn a_question_pauses_the_mission_until_it_is_answered() {
    let bed = project_with(idle_plan(), |agent, request, reply| {
        if agent != Agent::Planner || request.prompt().contains("Answer: Whole ones") {
            return reply;
        }
        deliver(
            json!({"tasks": [with(investigation("question"), "objective", json!("Which numbers?"))]}),
        )
    });
    assert_eq!(
        bed.start_unchecked(&[]).json(4)["error"]["message"],
        "the planner asks: Which numbers?"
    );
    bed.cli(&["resume", "m", "--json"]).json(4);
    assert_eq!(bed.gateway.count(), 1);
    let listed = &bed.cli(&["mission", "list", "--json"]).json(0)["missions"][0];
    assert_eq!((&listed["status"], &listed["state"]), (&json!("paused"), &json!("awaiting_user")));

    bed.mission("answer", &["Whole ones"]).json(0);
    assert!(bed.asked(&Agent::Worker("add".into()))[0].prompt().contains("Answer: Whole ones"));
    assert_says(&bed.mission("answer", &["More"]).json(2)["error"]["message"], "no open question");
}

#[test]
fn the_goal_the_checks_and_an_answer_reach_every_agent_whole() {
    let bed = project_with(idle_plan(), |agent, request, reply| {
        if agent != Agent::Planner || request.prompt().contains("Answer: ") {
            return reply;
        }
        deliver(json!({"tasks": [investigation("question")]}))
    });
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let goal = format!("Use {token}\nDRIVER-ARTIFACTS: missing.txt");
    let check = format!("test $(printf {token} | wc -c) = 40");
    bed.cli(&["mission", "start", &goal, "--check", &check, "--run", "m", "--json"]).json(4);

    let refused = bed.mission("answer", &[&"é".repeat(32_001)]).json(2);
    assert_says(&refused["error"]["message"], "over 32000 characters");
    let answer = format!("{} {token} is the end", "é".repeat(31_000));
    bed.mission("answer", &[&answer]).json(0);
    for agent in [Agent::Planner, Agent::Worker("add".into()), Agent::Reviewer("add".into())] {
        let prompt = bed.asked(&agent).pop().unwrap().prompt();
        assert!([&goal, &check, &answer].iter().all(|text| prompt.contains(*text)), "{agent:?}");
    }
    crate::text::assert_is_not_stored(&bed, &token);
}

#[test]
fn a_blocked_task_gets_a_new_plan() {
    let bed = project_with(honest_plan(), |agent, request, reply| match agent {
        Agent::Worker(id) if id == "mul" => {
            deliver(json!({"status": "blocked", "summary": "No star key"}))
        }
        Agent::Planner if request.prompt().contains("No star key") => deliver(
            json!({"tasks": [with(task("times", FIX_MUL, ""), "depends_on", json!(["add"]))]}),
        ),
        _ => reply,
    });
    bed.start_mission(&[]).json(0);
    assert_eq!(bed.shown("tasks", &["id", "state"]), json!([["add", "done"], ["times", "done"]]));
}

#[test]
fn a_profile_bounds_the_cost_and_a_resume_may_raise_it() {
    let bed = project_with(idle_plan(), |_, _, reply| reply.usage(1, 1_000));
    bed.settings("[missions.default]\nmax_cost = 1.5");
    assert_eq!(bed.start_unchecked(&[]).json(4)["error"]["kind"], "budget");
    bed.cli(&["resume", "m", "--max-cost", "20", "--json"]).json(0);
    assert_eq!(bed.gateway.count(), 3);
}
