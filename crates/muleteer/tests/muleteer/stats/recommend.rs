//! `recommend`.

use insta::assert_snapshot;
use muleteer_sim::{Reply, Request};
use serde_json::{Value, json};

use super::pick;
use crate::bed::Bed;

const GLOBAL: &str = "../home/.config/muleteer/config.toml";

const GROUP: &str = r#"
[groups.g]
routes = [
  { model = "acme/spare", enabled = false },
  { model = "acme/small" }, # the old favourite
  { model = "acme/chat" },
]
"#;

const STEPS: &str = "await parallel([1, 2, 3, 4, 5, 6].map(n => () => agent(`private ${n}`)))";

/// `small` refuses all but a sixth of the steps, and any model but `mute` can be an analyst.
fn model(request: &Request) -> Reply {
    let reply = match (request.model.as_str(), request.schema(), request.turn()) {
        ("small", ..) if !request.prompt().ends_with('1') => return Reply::bad_request(),
        ("mute", ..) | (_, None, _) => Reply::text("a private answer"),
        (_, _, 0) => Reply::call("bash", json!({"command": "touch reached"})),
        _ => Reply::call(
            "StructuredOutput",
            json!({"opinion": "oppose", "explanation": "Too\u{1b}[2J few.", "gain": 9}),
        ),
    };
    reply.usage(10, if request.model == "small" { 300 } else { 100 })
}

fn work(bed: &Bed, runs: usize) {
    (0..runs).for_each(|_| drop(bed.run(STEPS, &["--group", "g"]).json(0)));
}

fn advice(bed: &Bed) -> Value {
    bed.cli(&["recommend", "--json"]).json(0)
}

/// The only one, and its id.
fn proposal(bed: &Bed) -> (Value, String) {
    let advice = advice(bed);
    let [proposal] = &advice["proposals"].as_array().unwrap()[..] else { panic!("{advice:#}") };
    (proposal.clone(), proposal["id"].as_str().unwrap().to_owned())
}

fn reason(bed: &Bed) -> String {
    let advice = advice(bed);
    assert_eq!(advice["proposals"], json!([]));
    advice["undecided"][0]["reason"].as_str().unwrap().to_owned()
}

fn assert_stale(bed: &Bed, id: &str, file: &str) {
    let before = bed.read(file);
    let error = bed.cli(&["recommend", "apply", id, "--json"]).json(2)["error"].take();
    assert!(error["message"].as_str().unwrap().contains("stale"), "{error}");
    assert_eq!(bed.read(file), before);
}

#[test]
fn a_better_route_is_proposed_and_moved_only_when_asked() {
    let bed = Bed::with(model);
    work(bed.settings(GROUP), 4);
    assert_eq!(reason(&bed), "acme/small has worked in 4 of the 5 runs that a comparison needs");
    work(&bed, 1);
    let ((_, id), settings) = (proposal(&bed), bed.read(GLOBAL));
    let print = |words: &[&str]| {
        bed.cli(&[&["recommend"], words].concat()).to_string().replace(&id, "THE-ID-8")
    };
    assert_snapshot!("list", print(&[]));
    assert_snapshot!("details", print(&["show", &id]));

    for deed in ["apply", "ignore", "analyse"] {
        let ran =
            bed.launch(bed.command(&["recommend", deed, &id]).env("MULETEER_STEP", "1")).wait();
        assert!(ran.exit == Some(2) && ran.stderr.contains("an agent cannot"), "{ran}");
    }
    assert_eq!(proposal(&bed).0["ignored"], false);

    assert_eq!(bed.cli(&["recommend", "ignore", &id]).exit, Some(0));
    assert_snapshot!("ignored", print(&[]));
    assert_eq!(bed.read(GLOBAL), settings);

    bed.write(GLOBAL, settings.replace("acme/spare", "acme/other"));
    assert_stale(&bed, &id, GLOBAL);
    assert_eq!(proposal(&bed).0["ignored"], false);

    let applied = bed.write(GLOBAL, &settings).cli(&["recommend", "apply", &id, "--json"]).json(0);
    assert_eq!(
        applied["applied"]["change"],
        json!({"kind": "reorder", "group": "g", "from": 3, "to": 2})
    );
    let (small, chat) =
        ("  { model = \"acme/small\" }, # the old favourite\n", "  { model = \"acme/chat\" },\n");
    assert_eq!(
        bed.read(GLOBAL),
        settings.replace(&format!("{small}{chat}"), &format!("{chat}{small}"))
    );
    assert_stale(&bed, &id, GLOBAL);
    assert_eq!(reason(&bed), "no route does better than acme/chat beyond chance");
}

#[test]
fn an_analyst_sees_metadata_and_changes_nothing() {
    let bed = Bed::with(model);
    bed.write("AGENTS.md", "private instructions")
        .write("../home/.claude/CLAUDE.md", "private too");
    work(bed.settings(GROUP), 5);
    let ((before, id), asked) = (proposal(&bed), bed.gateway.count());
    let (settings, total) =
        (bed.read(GLOBAL), || bed.cli(&["stats", "--json"]).json(0)["total"].take());
    let figures = total();

    let analyse = |model| bed.cli(&["recommend", "analyse", &id, "--model", model]);
    let (mute, shown) = (analyse("acme/mute"), analyse("acme/chat").to_string());
    assert_eq!(analyse("nobody/chat").exit, Some(2));
    assert!(mute.exit == Some(1) && mute.stderr.contains("acme/mute gave no opinion"), "{mute}");
    assert!(
        shown.contains("builtin:acme/chat opposes it") && shown.contains(r"Too\x1B[2J few."),
        "{shown}"
    );
    for runner in ["pi", "claude"] {
        let words =
            ["recommend", "analyse", &id, "--model", "acme/wise", "--runner", runner, "--json"];
        let shown = bed.launch(&mut crate::runners::command(&bed, &words)).wait().json(0);
        assert_eq!(shown["proposal"]["analysis"]["route"]["runner"], runner);
    }
    for request in &bed.gateway.requests()[asked..] {
        let body = request.body.to_string().replace("a private answer", "");
        assert_eq!(request.tool_names(), ["StructuredOutput"]);
        assert!(body.contains("success_rate") && !body.contains("private"), "{body}");
        assert!(!body.contains(bed.path("").to_str().unwrap()), "{body}");
    }
    let mut after = proposal(&bed).0;
    assert_eq!(
        pick(&json!([after["analysis"].take()]), &["opinion", "stale"]),
        json!([["oppose", false]])
    );
    assert_eq!((after, bed.read(GLOBAL), total()), (before, settings, figures));
    assert!(!bed.path("reached").exists());

    work(&bed, 1);
    assert_eq!(proposal(&bed).0["analysis"]["stale"], true);
}

fn rollout(usual: &str, tried: &str, percent: u8) -> String {
    format!(
        "[programs.task]\nmodel = 'acme/{usual}'\n\
         [[rollouts]]\nname = 'try'\nprogram = 'task'\npercent = {percent} # for now\nmodel = 'acme/{tried}'\n"
    )
}

/// Runs tasks in one arm, which `small` fails.
fn fill_arm(bed: &Bed, usual: &str, tried: &str, percent: u8, runs: usize) {
    bed.settings(&rollout(usual, tried, percent));
    (0..runs).for_each(|_| drop(bed.cli(&["task", "work"])));
}

#[test]
fn a_rollout_that_fails_is_reverted() {
    let bed = Bed::with(model);
    fill_arm(&bed, "chat", "small", 0, 5);
    fill_arm(&bed, "chat", "small", 100, 5);
    let arms = bed.cli(&["stats", "--by", "arm", "--json"]).json(0);
    assert_eq!(
        pick(&arms["rows"], &["arm", "runs", "succeeded"]),
        json!([["try/control", 5, 5], ["try/treated", 5, 0]])
    );

    // Those runs say nothing of another model.
    bed.settings(&rollout("chat", "other", 30));
    assert_eq!(reason(&bed), "the treated arm has 0 of the 5 runs that a comparison needs");

    let (proposal, id) = proposal(bed.settings(&rollout("chat", "small", 30)));
    assert_eq!(proposal["summary"], "revert rollout `try` from 30% to 0%");
    bed.cli(&["recommend", "apply", &id, "--json"]).json(0);
    assert!(bed.read(GLOBAL).contains("percent = 0 # for now"));
    assert_eq!(reason(&bed), "it gets no runs");
}
