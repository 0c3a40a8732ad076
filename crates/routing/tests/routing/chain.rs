use std::sync::Arc;

use muleteer_config::Sequence;
use muleteer_core::{AgentType, Parent, Place, StepSpec, Thinking};
use muleteer_routing::{DecidedBy, Overrides};

use crate::{Run, any_step, asking};

#[test]
fn each_middleware_outranks_all_below_it() {
    let mut run = Run::on_acme("[programs.default]\nmodel = 'acme/default'\n");
    let mut step = StepSpec { phase: Some("Verify".into()), ..any_step() };
    for (below, name) in
        ["default", "program", "rollout", "step", "role", "env", "cli"].into_iter().enumerate()
    {
        match name {
            "program" => run.settings += "[programs.review]\nmodel = 'acme/program'\n",
            "rollout" => {
                run.settings +=
                    "[[rollouts]]\nprogram = 'review'\npercent = 100\nmodel = 'acme/rollout'\n"
            }
            "step" => step.model = Some("acme/step".into()),
            "role" => run.settings += "[programs.review.roles.Verify]\nmodel = 'acme/role'\n",
            "env" => run = run.variable("MULETEER_MODEL", "acme/env"),
            "cli" => run = run.model("acme/cli"),
            _ => {}
        }
        let decision = run.decide(&step);
        assert_eq!(
            (decision.decided_by.model, run.route(&step)),
            (name, format!("builtin:acme/{name}"))
        );
        // A flag or a variable takes the run out of the rollout.
        assert_eq!(decision.overruled.len(), below - usize::from(matches!(name, "env" | "cli")));
    }
}

#[test]
fn fields_are_decided_one_by_one() {
    let run =
        Run::on_acme("[programs.default]\nmodel = 'acme/a'\n[programs.review]\nthinking = 'max'");
    let run = run.variable("MULETEER_RUNNER", "other");
    assert_eq!(run.route(&any_step()), "other:acme/a (max)");
    assert_eq!(
        run.decide(&any_step()).decided_by,
        DecidedBy { runner: "env", model: "default", thinking: "program" }
    );
}

#[test]
fn a_role_is_the_option_then_the_agent_type_then_the_phase() {
    let run = Run::on_acme(
        "[programs.review.roles]\njudge.model = 'acme/option'\ncritic.model = 'acme/agent'\n\
         Verify = { model = 'acme/phase', thinking = 'low' }",
    );
    let mut step = StepSpec { phase: Some("Verify".into()), ..any_step() };
    assert_eq!(run.route(&step), "builtin:acme/phase (low)");
    step.agent = Some(Arc::new(AgentType { name: "critic".into(), ..AgentType::default() }));
    assert_eq!(run.route(&step), "builtin:acme/agent (low)");
    step.role = Some("judge".into());
    assert_eq!(run.route(&step), "builtin:acme/option (low)");
}

#[test]
fn a_scripts_options_outrank_its_agents_file() {
    let agent = AgentType {
        model: Some("acme/deep".into()),
        effort: Some(Thinking::Low),
        ..AgentType::default()
    };
    let step = StepSpec { agent: Some(Arc::new(agent)), ..any_step() };
    let run = Run::on_acme("");
    assert_eq!(run.route(&step), "builtin:acme/deep (low)");
    assert_eq!(
        run.route(&StepSpec { model: Some("acme/plain".into()), ..step }),
        "builtin:acme/plain (off)"
    );
}

#[test]
fn thinking_is_clamped_upwards_first() {
    let run = Run::on_acme("");
    let clamped = Thinking::ALL.map(|level| {
        run.decide(&StepSpec { effort: Some(level), ..asking("acme/deep") }).candidates[0]
            .route
            .thinking
            .unwrap()
            .name()
    });
    assert_eq!(clamped, ["low", "low", "low", "high", "high", "high", "high"]);
    assert_eq!(run.route(&asking("acme/deep")), "builtin:acme/deep");
}

#[test]
fn only_the_user_may_ask_an_unknown_model_to_think() {
    let step = StepSpec { effort: Some(Thinking::High), ..asking("acme/new") };
    let run = Run::on_acme("");
    assert_eq!(run.route(&step), "builtin:acme/new");
    assert!(
        run.decide(&step).notices[0]
            .contains("`reasoning = true` under [providers.acme.models.\"new\"]")
    );
    assert_eq!(
        Run::on_acme("programs.default.thinking = 'low'").route(&step),
        "builtin:acme/new (low)"
    );
    let run = run.flags(Overrides { thinking: Some(Thinking::Max), ..Overrides::default() });
    assert_eq!(
        (run.route(&step).as_str(), run.decide(&step).notices),
        ("builtin:acme/new (max)", vec![])
    );
}

#[test]
fn allow_overrides_false_refuses_each_flag_and_variable_but_not_a_script() {
    let run = Run::on_acme("allow_overrides = false\nprograms.default.model = 'acme/a'");
    assert_eq!(run.route(&any_step()), "builtin:acme/a");
    assert_eq!(run.route(&asking("acme/b")), "builtin:acme/b");

    let none = Overrides::default;
    let flags = [
        ("--model", Overrides { model: Some("acme/b".into()), ..none() }),
        ("--group", Overrides { group: Some("g".into()), ..none() }),
        ("--runner", Overrides { runner: Some("other".into()), ..none() }),
        ("--thinking", Overrides { thinking: Some(Thinking::Low), ..none() }),
        ("--alias", Overrides { aliases: [("opus".into(), "acme/b".into())].into(), ..none() }),
    ];
    let variables = [
        ("MULETEER_MODEL", "acme/b"),
        ("MULETEER_RUNNER", "other"),
        ("MULETEER_SEQUENCE", "linear"),
    ];
    let flagged = flags.map(|(name, flags)| (name, run.clone().flags(flags)));
    let varied = variables.map(|(name, value)| (name, run.clone().variable(name, value)));
    for (name, run) in flagged.into_iter().chain(varied) {
        let expected = format!("1:19: `allow_overrides = false` refuses {name}");
        assert!(run.refusal().starts_with(&expected), "{}", run.refusal());
    }
}

#[test]
fn a_step_that_keeps_its_group_is_not_moved_by_a_flag() {
    let run = Run::on_acme("groups.review.routes = [{ model = 'acme/own' }]").model("acme/flag");
    let mut step = StepSpec { group: Some("review".into()), ..any_step() };
    assert_eq!(run.route(&step), "builtin:acme/flag");
    step.options.keeps_group = true;
    assert_eq!(run.route(&step), "builtin:acme/own");
}

#[test]
fn a_rollout_is_stable_for_a_run_and_only_grows() {
    let treated = |percent: u32| -> Vec<usize> {
        let settings = format!(
            "programs.default.model = 'acme/old'\n[[rollouts]]\npercent = {percent}\nmodel = 'acme/new'"
        );
        let is_treated = |number: &usize| {
            let router =
                Run { name: format!("r{number}"), ..Run::on_acme(&settings) }.router().unwrap();
            let treated = router.rollout().unwrap().treated;
            assert_eq!(
                router.decide(&any_step()).unwrap().candidates[0].route.model == "acme/new",
                treated
            );
            treated
        };
        (0..200).filter(is_treated).collect()
    };
    let (quarter, half) = (treated(25), treated(50));
    assert!(
        (35..65).contains(&quarter.len()) && (80..120).contains(&half.len()),
        "{quarter:?} {half:?}"
    );
    assert!(quarter.iter().all(|run| half.contains(run)));
    assert!(treated(0).is_empty());
}

#[test]
fn the_group_named_to_a_child_beats_a_flag_and_gets_the_credit() {
    let run = Run::on_acme("groups.cheap.routes = [{ model = 'acme/small' }]").model("acme/flag");
    let parent = Parent {
        spec: Arc::new(any_step()),
        route: run.decide(&any_step()).candidates.remove(0).route,
        place: Place { root: "/p".into(), cwd: "/p".into() },
    };
    let child = StepSpec { group: Some("cheap".into()), parent: Some(parent.into()), ..any_step() };
    let decision = run.decide(&child);
    assert_eq!(decision.candidates[0].route.model, "acme/small");
    assert_eq!(decision.decided_by.highest(), "spawn");
}

#[test]
fn the_sequence_has_a_chain_of_its_own() {
    let run = Run::on_acme("[programs.review]\nmodel = 'acme/a'\nsequence = 'orchestrator'");
    assert_eq!(run.router().unwrap().sequence(), (Sequence::Orchestrator, "program"));
    let overruled = run.clone().variable("MULETEER_SEQUENCE", "linear");
    assert_eq!(overruled.router().unwrap().sequence(), (Sequence::Linear, "env"));
    assert!(
        run.variable("MULETEER_SEQUENCE", "liner").refusal().ends_with("did you mean `linear`?")
    );
}

#[test]
fn a_program_inherits_what_it_does_not_carry() {
    let run = Run::on_acme(
        "programs.default = { prompt = 'a', skills = ['s'] }\nprograms.review.prompt = 'b'",
    );
    let router = run.router().unwrap();
    assert_eq!((router.prompt(), router.skills()), (Some("b"), &["s".to_owned()][..]));
}
