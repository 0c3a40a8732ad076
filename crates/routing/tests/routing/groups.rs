use muleteer_core::{FaultKind, StepSpec, Thinking};
use muleteer_routing::{Candidate, Overrides};

use crate::{Run, any_step, asking};

fn with_group(strategy: &str, routes: &str) -> Run {
    Run::on_acme(&format!(
        "programs.default.model = '#g'\n[groups.g]\nstrategy = '{strategy}'\nroutes = [{routes}]\n"
    ))
}

fn ids(order: Vec<&Candidate>) -> String {
    order.iter().map(|candidate| candidate.route.model.trim_start_matches("acme/")).collect()
}

const FOUR: &str = "{ model = 'acme/a' }, { model = 'acme/x', enabled = false }, { model = 'acme/b', weight = 3 }, { model = 'acme/c' }";

#[test]
fn priority_and_round_robin_skip_what_is_unusable() {
    let turns = |strategy| {
        let decision = with_group(strategy, FOUR).decide(&any_step());
        [0, 1, 2, 3].map(|turn| ids(decision.order(turn, || unreachable!())))
    };
    assert_eq!(turns("priority"), ["abc"; 4]);
    assert_eq!(turns("round-robin"), ["abc", "bca", "cab", "abc"]);
}

#[test]
fn random_follows_the_weights_and_keeps_every_fallback() {
    let decision = with_group("random", FOUR).decide(&any_step());
    let mut random = fastrand::Rng::with_seed(7);
    let orders: Vec<String> =
        (0..5000).map(|turn| ids(decision.order(turn, || random.f64()))).collect();
    assert!(
        orders.iter().all(|order| order.len() == 3 && "abc".chars().all(|id| order.contains(id)))
    );
    for (id, expected) in [('a', 1000), ('b', 3000), ('c', 1000)] {
        assert!(
            orders.iter().filter(|order| order.starts_with(id)).count().abs_diff(expected) < 120
        );
    }
    assert!(ids(decision.order(0, || 1.0)).starts_with('c'));
}

#[test]
fn a_routes_own_fields_yield_only_to_overrides() {
    let run = with_group("priority", "{ model = 'acme/deep', runner = 'other', thinking = 'low' }");
    let step = StepSpec { effort: Some(Thinking::High), ..any_step() };
    assert_eq!(run.route(&step), "other:acme/deep (low)");
    let flags = Overrides {
        runner: Some("builtin".into()),
        thinking: Some(Thinking::High),
        ..Overrides::default()
    };
    assert_eq!(run.flags(flags).route(&step), "builtin:acme/deep (high)");
}

#[test]
fn an_unusable_group_gives_every_reason() {
    let run = with_group(
        "round-robin",
        "{ model = 'acme/a', runner = 'pi' }, { model = 'acne/b' }, { model = 'openai/c' }",
    );
    let decision = run.decide(&any_step());
    assert!(decision.order(1, || 0.0).is_empty());
    assert_eq!(decision.obstacle().unwrap().kind, FaultKind::Authentication);
    assert_eq!(
        run.refusal(),
        "no route of group `g` is usable (pi:acme/a: no runner is named `pi`; \
         builtin:acne/b: no provider is named `acne`; \
         builtin:openai/c: provider `openai` has no key: OPENAI_API_KEY is not set) \
         | set OPENAI_API_KEY, or choose another model"
    );
}

#[test]
fn an_empty_group_of_a_role_stops_the_run_before_it_starts() {
    let run =
        Run::on_acme("[groups.g]\n[programs.review]\nmodel = 'acme/a'\nroles.Verify.model = '#g'");
    assert!(run.refusal().starts_with("1:1: group `g` is empty"));
}

#[test]
fn groups_nest_but_do_not_loop() {
    let mut run =
        with_group("priority", "{ model = '#inner' }, { model = 'acme/c' }, { model = '#inner' }");
    let mut looped = run.clone();
    run.settings += "[groups.inner]\nroutes = [{ model = 'acme/a' }, { model = 'acme/b' }]";
    assert_eq!(ids(run.decide(&any_step()).order(0, || 0.0)), "abc");
    looped.settings += "[groups.inner]\nroutes = [{ model = '#g' }]";
    assert!(
        looped.refusal().starts_with("11:21: groups form a loop: g -> inner -> g"),
        "{}",
        looped.refusal()
    );
}

#[test]
fn an_unknown_group_inherits_from_a_script_and_fails_from_a_flag() {
    let run = Run::on_acme(
        "programs.default.model = 'acme/a'\n[groups.cheap]\nroutes = [{ model = 'acme/b' }]",
    );
    let naming = |group: &str| StepSpec { group: Some(group.into()), ..any_step() };
    assert_eq!(run.route(&naming("cheap")), "builtin:acme/b");
    for step in [naming("cheep"), asking("#cheep")] {
        assert_eq!(run.route(&step), "builtin:acme/a");
        assert_eq!(
            run.decide(&step).notices,
            [
                "no group is named `cheep`, so steps that ask for it inherit their route; did you mean `cheap`?"
            ]
        );
    }
    for group in ["cheep", "verification"] {
        let run =
            run.clone().flags(Overrides { group: Some(group.into()), ..Overrides::default() });
        assert!(run.refusal().starts_with(&format!("--group: no group is named `{group}`")));
    }
}
