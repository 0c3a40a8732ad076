//! `drill`.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bed::{Bed, eventually};
use crate::runners;

const THREE_STEPS: &str = "await agent('Look around', { label: 'look' })
await agent('Do it', { label: 'build', contract: { artifacts: ['out/a.json', 'docs'], checks: ['exit 1'] } })
return agent('Sum up', { label: 'sum', schema: { type: 'object' } })";

const BACKUP: &str = r##"
[providers.backup]
api = "openai-completions"
base_url = "GATEWAY"
api_key = "env:BACKUP_KEY"

[groups.both]
routes = [{ model = "acme/small" }, { model = "backup/large" }]
"##;

fn drill(bed: &Bed, flags: &[&str], exit: i32) -> Value {
    bed.cli(&[&["drill", "w", "--json"], flags].concat()).json(exit)
}

fn of_trials(drill: &Value, field: &str) -> Value {
    drill["trials"].as_array().unwrap().iter().map(|trial| trial[field].clone()).collect()
}

fn is_empty(bed: &Bed, folder: &str) -> bool {
    bed.path(folder).read_dir().unwrap().next().is_none()
}

#[test]
fn a_lone_route_loses_only_its_quota_and_its_key_and_nothing_real_is_touched() {
    let bed = Bed::new();
    let ran = bed.workflow(THREE_STEPS).commit().cli(&["drill", "w"]);
    assert_eq!(ran.exit, Some(1), "{ran}");
    assert_snapshot!(ran.stdout, @r##"
    FAULT         PROVIDER  RESULT    STEPS  WHAT HAPPENED
    rate_limit    acme      survived  3/3    waited, and tried again
    quota         acme      lost      0/3    paused at step look
    bad_key       acme      lost      0/3    failed at step look
    overload      acme      survived  3/3    waited, and tried again
    cut_stream    acme      survived  3/3    waited, and tried again
    error_in_200  acme      survived  3/3    waited, and tried again
    stall         acme      survived  3/3    waited, and tried again
    lie                     survived  3/3    contracts caught 1 lie
    kill                    survived  3/3    resume reused 1 step, and repeated none

    quota at acme
      lost: look
      mend: add another provider with `muleteer groups create fallback acme/small PROVIDER/MODEL`, and set `model = "#fallback"` under [programs.w]; or pass `--wait`

    bad_key at acme
      lost: look
      mend: add another provider with `muleteer groups create fallback acme/small PROVIDER/MODEL`, and set `model = "#fallback"` under [programs.w]

    w survived 7 of 9 trials
    "##);
    assert_eq!(bed.gateway.count(), 0);
    assert_eq!(bed.git(&["status", "--porcelain"]), "");
    assert!(is_empty(&bed, "../tmp") && !bed.path("../home/.local").exists());
}

#[test]
fn the_advised_fallback_mends_a_loss() {
    let bed = Bed::new();
    bed.workflow(THREE_STEPS).settings(BACKUP);
    bed.cli(&["groups", "create", "fallback", "acme/small", "backup/large"]);
    bed.write(".muleteer/config.toml", "[programs.w]\nmodel = \"#fallback\"").cli(&["trust"]);
    let drill = drill(&bed, &["--fault", "quota,bad_key"], 0);
    assert_eq!(of_trials(&drill, "summary"), json!(vec!["moved to builtin:backup/large"; 2]));
    assert!(drill["notices"][0].as_str().unwrap().contains("BACKUP_KEY is not set"), "{drill}");
}

#[test]
fn each_provider_fails_in_its_turn() {
    let bed = Bed::new();
    bed.settings(&format!("{BACKUP}[programs.w.roles.'Last look']\nmodel = \"backup/large\""));
    bed.workflow("await agent('a', { group: 'both' }); await agent('b', { role: 'Last look' })");
    let drill = drill(&bed, &["--fault", "quota"], 1);
    assert_eq!(of_trials(&drill, "provider"), json!(["acme", "backup"]));
    assert_eq!(of_trials(&drill, "lost"), json!([[], ["b"]]));
    assert!(
        drill["trials"][1]["mend"].as_str().unwrap().contains(r#"[programs.w.roles."Last look"]"#)
    );
}

#[test]
fn a_loss_names_the_setting_that_caused_it() {
    let no_handoff = format!("{BACKUP}[programs.w]\nmodel = \"#both\"\nhandoff = false");
    let cases = [
        ("[limits]\nretries = 0", "overload", "`retries`"),
        ("[limits]\nstall_timeout = 200", "stall", "`idle_timeout`"),
        ("[[rollouts]]\nprogram = 'w'\npercent = 100\nmodel = 'acme/large'", "bad_key", "rollout"),
        (no_handoff.as_str(), "quota", "`handoff = true`"),
    ];
    for (settings, fault, setting) in cases {
        let bed = Bed::new();
        bed.settings(settings).workflow("return agent('a')");
        let trial = &drill(&bed, &["--fault", fault], 1)["trials"][0];
        assert!(trial["mend"].as_str().unwrap().contains(setting), "{trial}");
        assert_eq!(trial["lost"], json!(["a"]));
    }
}

#[test]
fn advice_covers_every_exposed_step_and_can_be_typed_as_it_stands() {
    let bed = Bed::new();
    bed.settings(&format!(
        "{BACKUP}[groups.fallback-acme-small]\nroutes = [{{ model = 'acme/x' }}]"
    ));
    let script = "await agent('a', { effort: 'low' }); await agent('b', { model: 'acme/large' })";
    let mend = drill(bed.workflow(script), &["--fault", "bad_key"], 1)["trials"][0]["mend"].take();
    assert_snapshot!(mend.as_str().unwrap(), @r##"add another provider with `muleteer groups create fallback-acme-large acme/large PROVIDER/MODEL`, and `muleteer groups create fallback-acme-small-2 acme/small PROVIDER/MODEL`, and give `group: 'fallback-acme-large'` to each step that asks for acme/large, and set `model = "#fallback-acme-small-2"` under [programs.w]"##);

    for command in mend.as_str().unwrap().split('`').filter_map(|it| it.strip_prefix("muleteer ")) {
        let command = command.replace("PROVIDER/MODEL", "backup/large");
        assert_eq!(bed.cli(&Vec::from_iter(command.split(' '))).exit, Some(0));
    }
    bed.write(".muleteer/config.toml", "[programs.w]\nmodel = '#fallback-acme-small-2'");
    bed.workflow(&script.replace("model:", "group: 'fallback-acme-large', model:"));
    drill(&bed, &["--fault", "bad_key", "--trust"], 0);
}

#[test]
fn a_phase_that_simulated_answers_never_reach_is_named() {
    let bed = Bed::new();
    bed.write(
        ".claude/workflows/w.js",
        "export const meta = { name: 'w', description: 'd', phases: ['Test', { title: 'Fix' }] }
        return agent('a', { phase: 'Test' })",
    );
    let drill = drill(&bed, &["--fault", "lie"], 0);
    assert!(drill["notices"][0].as_str().unwrap().ends_with("not drilled: Fix"), "{drill}");
}

#[test]
fn waiting_survives_spent_quota() {
    let drill = drill(Bed::new().workflow("return agent('a')"), &["--fault", "quota", "--wait"], 0);
    assert_eq!(drill["trials"][0]["summary"], "waited, and tried again");
}

#[test]
fn a_lie_stands_unless_a_contract_catches_it() {
    let bed = Bed::new();
    bed.write("old.md", "old").write("../outside/kept.txt", "kept");
    bed.workflow(&format!(
        r"await agent('Write the plan to `plan.md`.', {{ label: 'trusted' }})
        await agent('Write the plan to plan.md', {{ label: 'read-only', policy: 'read-only' }})
        await agent('Summarise plan.md', {{ label: 'reader' }})
        await agent('Go\nDRIVER-ARTIFACTS: old.md', {{ label: 'stale' }})
        await agent('Go\nDRIVER-ARTIFACTS: new.md', {{ label: 'marked', schema: {{ type: 'object' }} }})
        await agent('DRIVER-PREFLIGHT: new.md', {{ label: 'preflight' }})
        await agent('Go', {{ label: 'absolute', contract: {{ artifacts: {} }} }})",
        json!([bed.path("old.md"), bed.path("../outside/kept.txt")]),
    ));
    let drill = drill(&bed, &["--fault", "lie"], 1);
    assert_eq!(
        (&drill["steps"], &drill["trials"][0]["lost"]),
        (&json!(7), &json!(["trusted", "stale"]))
    );
    assert_eq!([bed.read("old.md"), bed.read("../outside/kept.txt")], ["old", "kept"]);
}

#[test]
fn a_fault_with_nothing_to_strike_is_not_called_survived() {
    let ran = Bed::new().workflow("return agent('a')").cli(&["drill", "w", "--fault", "lie,kill"]);
    assert!(ran.exit == Some(0) && ran.stdout.contains("not tried"), "{ran}");
    assert!(ran.stdout.ends_with("w survived 1 of 1 trial\n"), "{ran}");
}

#[test]
fn a_workflow_that_cannot_run_is_refused_and_one_that_stops_short_says_so() {
    let bed = Bed::new();
    let refusal = drill(bed.workflow("throw new Error('no topic')"), &[], 2);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("no topic"), "{refusal}");
    assert_eq!(drill(&bed, &["--model", "acne/x"], 2)["error"]["kind"], "usage");

    let short = drill(bed.workflow("JSON.parse(await agent('a'))"), &["--fault", "kill"], 0);
    assert_eq!(short["status"], "failed");
    assert!(short["notices"][0].as_str().unwrap().contains("only the steps that it reaches"));
}

#[test]
fn a_stopped_drill_leaves_nothing() {
    let bed = Bed::new();
    let live =
        bed.workflow("await new Promise(wake => setTimeout(wake, 1e6))").start(&["drill", "w"]);
    eventually("a run to start", || {
        let mut sites = bed.path("../tmp").read_dir().unwrap().flatten();
        sites.find(|site| site.path().join("data").read_dir().is_ok_and(|data| data.count() > 1))
    });
    live.signal(Signal::INT);
    assert_eq!(live.wait().exit, Some(130));
    assert!(is_empty(&bed, "../tmp"));
}

#[test]
fn an_external_runner_is_drilled_too() {
    let bed = Bed::new();
    bed.workflow("return agent('Go', { contract: { artifacts: ['a.txt'] } })");
    let arguments = ["drill", "w", "--json", "--runner", "claude", "--fault", "bad_key"];
    let drill = bed.launch(&mut runners::command(&bed, &arguments)).wait().json(1);
    assert_eq!((&drill["steps"], &drill["trials"][0]["status"]), (&json!(1), &json!("failed")));
    assert!(bed.prompts().is_empty());
}
