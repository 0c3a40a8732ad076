//! When a change is proposed, and when a proposal goes stale.

use jiff::Timestamp;
use muleteer_app::admin::recommend::{self, Proposal};
use muleteer_app::admin::trust;
use muleteer_core::{Arm, FaultKind, RunStatus};

use crate::project::{GLOBAL, LOCAL, Project};

const GROUP: &str = "[groups.g]\nroutes = [{ model = 'acme/small' }, { model = 'acme/chat' }]\n";

/// Five runs in which `small` fails five steps of six with `fault`, and `chat` takes those over.
fn work_in_group(project: &Project, fault: FaultKind) {
    for _ in 0..5 {
        let mut run = project.start();
        run.group = Some("g");
        run.ask("1").succeed("1", "small");
        for step in ["2", "3", "4", "5", "6"] {
            run.ask(step).attempt(step, "small").fail(step, fault).succeed(step, "chat");
        }
        run.end(RunStatus::Ok);
    }
    leave_this_millisecond();
}

/// Five runs of one step on `model`, in one arm of the rollout `try`. Only `small` fails.
fn fill_arm(project: &Project, treated: bool, model: &str) {
    leave_this_millisecond();
    for _ in 0..5 {
        let mut run = project.start_with("", Some(Arm { rollout: "try".into(), treated }), |_| {});
        run.decided_by = if treated { "rollout" } else { "program" };
        if model == "small" {
            run.ask("a").attempt("a", model).lose("a");
            run.end(RunStatus::Failed);
        } else {
            run.ask("a").succeed("a", model);
            run.end(RunStatus::Ok);
        }
    }
    leave_this_millisecond();
}

/// The journal keeps an attempt's time in milliseconds, and a period excludes its last one.
fn leave_this_millisecond() {
    let now = Timestamp::now().as_millisecond();
    while Timestamp::now().as_millisecond() == now {}
}

fn set_rollout<'a>(project: &'a Project, model: &str, percent: u8) -> &'a Project {
    project.settings(&format!(
        "[[rollouts]]\nname = 'try'\nprogram = 'w'\npercent = {percent} # for now\nmodel = 'acme/{model}'"
    ))
}

#[track_caller]
fn only_proposal(project: &Project) -> Proposal {
    let found = recommend::list(&project.app()).unwrap();
    let [proposal] = &found.proposals[..] else { panic!("{found:#?}") };
    proposal.clone()
}

#[track_caller]
fn why_undecided(project: &Project) -> String {
    let mut found = recommend::list(&project.app()).unwrap();
    assert!(found.proposals.is_empty(), "{found:#?}");
    found.undecided.remove(0).reason
}

#[test]
fn a_projects_group_is_judged_by_that_project_alone() {
    let project = Project::new();
    project.settings(GROUP).write(LOCAL, GROUP).write("../other/.muleteer/config.toml", GROUP);
    let (here, elsewhere) = (project.app(), project.app_in("../other", &[]));
    for app in [&here, &elsewhere] {
        trust::grant(app, None).unwrap();
    }
    work_in_group(&project, FaultKind::Refused);
    assert!(recommend::list(&elsewhere).unwrap().proposals.is_empty());

    let global = project.read(GLOBAL);
    let applied = recommend::apply(&here, &only_proposal(&project).id).unwrap();
    assert_eq!(applied.file, project.path(LOCAL));
    assert_eq!(project.read(GLOBAL), global);
    assert_ne!(project.read(LOCAL), GROUP);
}

#[test]
fn spent_quota_does_not_count_against_a_route() {
    let project = Project::new();
    work_in_group(project.settings(GROUP), FaultKind::Quota);
    assert_eq!(why_undecided(&project), "no route does better than acme/small beyond chance");
}

#[test]
fn a_rollout_is_ramped_a_step_at_a_time_and_while_the_evidence_holds() {
    let project = Project::new();
    fill_arm(&project, false, "small");
    fill_arm(&project, true, "chat");
    let first = only_proposal(set_rollout(&project, "chat", 30));
    assert_eq!(first.summary, "ramp rollout `try` from 30% to 60%");
    recommend::apply(&project.app(), &first.id).unwrap();
    let ramped = project.read(GLOBAL);
    assert!(ramped.contains("percent = 60 # for now"));
    assert_eq!(
        why_undecided(&project),
        "the treated arm has 0 of the 5 new runs that a further ramp needs"
    );

    fill_arm(&project, true, "chat");
    let second = only_proposal(&project);
    assert_eq!(second.summary, "ramp rollout `try` from 60% to 100%");
    fill_arm(&project, false, "chat");
    let refusal = recommend::apply(&project.app(), &second.id).unwrap_err();
    assert!(refusal.message.contains("stale"), "{refusal}");
    assert_eq!(project.read(GLOBAL), ramped);
}
