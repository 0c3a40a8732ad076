//! The chain of middleware, as runs and `route explain` see it.

use serde_json::{Value, json};

use super::{asked_models, with_variables};
use crate::bed::{Bed, of_steps};

const LAYERS: &str = r#"
[programs.w]
model = "acme/program"
roles.Verify.model = "acme/role"

[[rollouts]]
program = "rolled"
percent = 100
model = "acme/rollout"

[programs.rolled]
model = "acme/program"
"#;

/// The model and the deciding middleware of each step.
fn choices(document: &Value) -> Vec<String> {
    let (models, by) =
        (of_steps(document, "/route/model"), of_steps(document, "/attempts/0/decided_by"));
    let pairs = models.as_array().unwrap().iter().zip(by.as_array().unwrap());
    pairs.map(|(model, by)| format!("{model} {by}").replace('"', "")).collect()
}

#[test]
fn each_middleware_outranks_those_below_it_in_a_run_and_in_explain() {
    let bed = Bed::new();
    bed.settings(LAYERS).workflow(
        "await agent('a', { role: 'Verify', model: 'acme/step' })
         await agent('b', { model: 'acme/step' })
         await agent('c')",
    );
    let run = |variables: &[(&str, &str)], flags: &[&str]| {
        choices(
            &with_variables(&bed, variables, &[&["run", "w", "--json"], flags].concat()).json(0),
        )
    };
    let variable = [("MULETEER_MODEL", "acme/env")];
    assert_eq!(run(&[], &[]), ["acme/role role", "acme/step step", "acme/program program"]);
    assert_eq!(asked_models(&bed), ["role", "step", "program"]);
    assert_eq!(run(&variable, &[]), ["acme/env env"; 3]);
    assert_eq!(run(&variable, &["--model", "acme/cli"]), ["acme/cli cli"; 3]);

    for (variables, flags, winner) in [
        (&variable[..], "--program w --role Verify --model acme/cli", "cli"),
        (&variable, "--program w --role Verify", "env"),
        (&[], "--program w --role Verify", "role"),
        (&[], "--program rolled", "rollout"),
        (&[], "--program w", "program"),
    ] {
        let line = format!("route explain --json {flags}");
        let told = with_variables(&bed, variables, &Vec::from_iter(line.split(' '))).json(0);
        assert_eq!(told["route"]["model"], format!("acme/{winner}"));
        assert_eq!(told["decided_by"], winner);
    }
    let told = bed.cli(&["route", "explain", "--json"]).json(0);
    assert_eq!(
        (&told["route"]["model"], &told["decided_by"]),
        (&json!("acme/small"), &json!("default"))
    );
}

#[test]
fn the_journal_and_explain_name_the_highest_middleware_that_decided_any_field() {
    let bed = Bed::new();
    bed.settings("[programs.task]\nthinking = 'low'");
    assert_eq!(choices(&bed.cli(&["task", "Go", "--json"]).json(0)), ["acme/small program"]);
    let told = bed.cli(&["route", "explain", "--program", "task", "--json"]).json(0);
    assert_eq!(told["decided_by"], "program");
    assert_eq!(
        told["fields"],
        json!({ "runner": "default", "model": "default", "thinking": "program" })
    );
}

#[test]
fn variables_choose_the_runner_and_the_sequence() {
    let bed = Bed::new();
    bed.settings("[programs.task]\nrunner = 'pi'\nsequence = 'orchestrator'");
    let variables = [("MULETEER_RUNNER", "builtin"), ("MULETEER_SEQUENCE", "linear")];
    let document = with_variables(&bed, &variables, &["task", "Go", "--json"]).json(0);
    assert_eq!(choices(&document), ["acme/small env"]);
    assert_eq!(document["steps"][0]["route"]["runner"], "builtin");
}

#[test]
fn a_refused_override_or_an_unusable_group_stops_a_task_before_it_starts() {
    let bed = Bed::new();
    for (settings, reason) in [
        ("allow_overrides = false\n[groups.g]", "`allow_overrides = false` refuses --group"),
        ("[groups.g]", "is empty"),
        ("[groups.g]\nroutes = [{ model = 'openai/gpt-5' }]", "OPENAI_API_KEY is not set"),
    ] {
        let refused = bed.settings(settings).cli(&["task", "Go", "--group", "g", "--json"]).json(2);
        assert!(refused["error"]["message"].as_str().unwrap().contains(reason), "{refused}");
    }
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn a_rollout_splits_runs_records_the_arm_and_keeps_it_on_resume() {
    let bed = Bed::new();
    bed.settings("[[rollouts]]\nname = 'trial'\nprogram = 'w'\npercent = 50\nmodel = 'acme/chat'");
    let mut arms = Vec::new();
    for run in ["a", "b", "c", "d", "e", "f"] {
        let script = "await agent('one'); await agent('two')";
        bed.run(script, &["--run", run, "--max-steps", "1"]).json(4);
        let document = bed.cli(&["resume", run, "--max-steps", "9", "--json"]).json(0);
        let treated = document["rollout"]["treated"].as_bool().unwrap();
        let model = if treated { "acme/chat" } else { "acme/small" };
        assert_eq!(of_steps(&document, "/route/model"), json!([model, model]));
        let told = bed.cli(&["route", "explain", "--program", "w", "--run", run, "--json"]).json(0);
        assert_eq!(told["rollout"], json!({ "rollout": "trial", "treated": treated }));
        arms.push(treated);
    }
    assert!(arms.contains(&true) && arms.contains(&false), "{arms:?}");
}

#[test]
fn a_program_runs_as_a_task_with_its_own_prompt_and_route() {
    let bed = Bed::new();
    bed.settings("[programs.triage]\nmodel = 'acme/chat'\nprompt = 'Sort the reports.'");
    bed.cli(&["task", "--program", "triage", "Only the new ones.", "--json"]).json(0);
    bed.cli(&["task", "--program", "triage", "--json"]).json(0);
    assert_eq!(bed.prompts(), ["Sort the reports.\n\nOnly the new ones.", "Sort the reports."]);
    assert_eq!(asked_models(&bed), ["chat", "chat"]);
}

#[test]
fn a_programs_policy_binds_its_task() {
    let bed = Bed::new();
    bed.settings(
        r#"prompt = '@@tool write {"path": "made", "content": ""}@@'
        [programs.look]
        policy = 'read-only'"#,
    );
    bed.cli(&["task", "--program", "look", "--json"]).json(0);
    assert!(!bed.path("made").exists());
    bed.cli(&["task", "--program", "task", "--json"]).json(0);
    assert!(bed.path("made").exists());
}

#[test]
fn an_unknown_name_is_an_error_from_the_user_and_a_notice_from_a_script() {
    let bed = Bed::new();
    let groups = "[groups.cheap]\nroutes = [{ model = 'acme/chat' }]";
    let script = "for (const group of ['cheap', 'chep', 'chep']) await agent('Go', { group })";
    let ran = bed.settings(groups).run(script, &[]);
    assert_eq!(
        choices(&ran.json(0)),
        ["acme/chat step", "acme/small default", "acme/small default"]
    );
    assert_eq!(ran.stderr.matches("no group is named `chep`").count(), 1, "{ran}");

    let from_flag = bed.cli(&["task", "Go", "--group", "chep"]);
    let from_variable = with_variables(&bed, &[("MULETEER_MODEL", "acm/x")], &["task", "Go"]);
    bed.settings(&format!("{groups}\n[programs.other]\nmodel = '#chep'"));
    let from_settings = bed.cli(&["task", "Go"]);
    insta::assert_snapshot!(format!("{from_flag}\n{from_variable}\n{from_settings}"), @r"
    error: --group: no group is named `chep`
    hint: did you mean `cheap`?
    [exit 2]
    error: MULETEER_MODEL: no provider is named `acm`
    hint: did you mean `acme`?
    [exit 2]
    error: $BED/home/.config/muleteer/config.toml:15:9: no group is named `chep`
      15 | model = '#chep'
                   ^
    hint: did you mean `cheap`?
    [exit 2]
    ");
    assert_eq!(bed.gateway.count(), 3);
}

#[test]
fn thinking_comes_from_the_route_or_is_inherited_and_is_clamped_on_the_wire() {
    let bed = Bed::new();
    bed.settings(
        r#"thinking = "medium"
        [providers.acme.models.gaps]
        api = "openai-completions"
        thinking_levels = ["low", "high"]
        [providers.acme.models.plain]
        api = "openai-completions"
        reasoning = false
        [groups.own]
        routes = [{ model = "acme/chat", thinking = "low" }]"#,
    );
    let script = "for (const model of ['acme/chat', '#own', 'acme/gaps', 'acme/plain'])
          await agent('Go', { model })
        await agent('Go', { model: 'acme/chat', effort: 'max' })";
    let document = bed.run(script, &[]).json(0);
    let requests = bed.gateway.requests();
    let sent: Value = requests.iter().map(|one| one.body["reasoning_effort"].clone()).collect();
    assert_eq!(sent, json!(["medium", "low", "high", null, "high"]));
    assert_eq!(
        of_steps(&document, "/route/thinking"),
        json!(["medium", "low", "high", "off", "high"])
    );
}

#[test]
fn explain_gives_each_losers_reason_and_writes_nothing() {
    let bed = Bed::new();
    bed.settings(
        r##"[programs.review.roles.Verify]
        model = "#mixed"
        [groups.mixed]
        routes = [
          { model = "acme/old", enabled = false },
          { model = "openai/gpt-5" },
          { model = "login/sonnet", runner = "builtin" },
          { model = "acme/chat", thinking = "max" },
          { model = "acme/small" },
        ]"##,
    );
    insta::assert_snapshot!(bed.cli(&["route", "explain", "--program", "review", "--role", "Verify"]), @r"
    builtin:acme/chat (high), decided by role

    FIELD     VALUE              DECIDED BY               OVER
    runner    builtin            the route, else default
    model     #mixed (priority)  role                     acme/small (default)
    thinking  high               the route, else default
    sequence  linear             default

    PASSED OVER           WHY
    builtin:acme/old      it is disabled
    builtin:openai/gpt-5  provider `openai` has no key: OPENAI_API_KEY is not set
    builtin:login/sonnet  the `builtin` runner has no sign-in of its own, which `login/sonnet` needs
    builtin:acme/small    it is lower in the list
    [exit 0]
    ");
    let slip = bed.cli(&["route", "explain", "--program", "review", "--role", "Verfy"]);
    assert!(slip.stderr.contains("did you mean `Verify`?"), "{slip}");
    assert!(!bed.path("../home/.local").exists());
    assert_eq!(bed.gateway.count(), 0);
}
