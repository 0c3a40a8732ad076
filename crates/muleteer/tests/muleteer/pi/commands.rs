//! The slash commands, where pi has no terminal.

use serde_json::{Value, json};

use super::{Pi, install, pi};
use crate::bed::Bed;
use crate::changes::{agent, dirty, write};
use crate::mcp::has;

#[test]
fn over_rpc_there_are_direct_commands_status_and_the_mission_groups() {
    let bed = Bed::new();
    install(&bed);
    bed.cli(&["task", "@@say the answer@@", "--run", "earlier"]);
    let mut pi = Pi::start(&bed, &[]);
    for (command, part) in [
        ("/runs", "earlier"),
        ("/runs earlier", "the answer"),
        ("/runs --trust", "no run is named `--trust`"),
        ("/runs stop earlier", "was not running"),
        ("/missions", "no missions"),
        ("/route-health", "healthy"),
        ("/stats 24h", "acme/small"),
        ("/model-groups", "needs a terminal"),
    ] {
        pi.enter(command);
        has(&pi.notice(), part);
    }
    assert_eq!(bed.gateway.count(), 1);

    pi.enter("/orchestrator");
    let groups = ["investigation", "implementation", "verification"];
    let sections = groups.map(|group| format!("Edit the {group} group"));
    assert_eq!(pi.choose("Status").as_array().unwrap()[1..], sections);
    has(&pi.notice(), "earlier");
    let adding = |model, level| ["Add a route", model, "inherit", level];
    let edits = [
        &["Edit the verification"][..],
        &adding("acme/small", "inherit"),
        &adding("acme/chat", "high"),
        &adding("own/other", "low"),
        &["2. acme/chat • high", "Move up", "2. acme/small", "Disable", "3. own/other", "Remove"],
    ];
    edits.concat().into_iter().for_each(|option| drop(pi.choose(option)));
    let question = pi.shown("confirm");
    pi.respond(&question, "confirmed", true.into());
    for _ in ["the group", "the sections"] {
        let selector = pi.shown("select");
        pi.respond(&selector, "cancelled", true.into());
    }

    let group = bed.cli(&["groups", "show", "verification", "--json"]).json(0);
    let routes = group["routes"].as_array().unwrap().iter();
    assert_eq!(
        routes.map(|it| json!([it["model"], it["thinking"], it["enabled"]])).collect::<Value>(),
        json!([["acme/chat", "high", true], ["acme/small", null, false]])
    );
    pi.converse("Hello.");
    has(&bed.gateway.requests().pop().unwrap().system().into(), "Groups: verification\n");
}

#[test]
fn in_print_and_json_modes_the_screens_change_nothing() {
    let bed = Bed::new();
    install(&bed);
    let settings = || bed.read("../home/.config/muleteer/config.toml");
    let before = settings();
    for (mode, lines) in [("text", 0), ("json", 1)] {
        let screens = ["--mode", mode, "--print", "/orchestrator", "/model-groups"];
        let ran = bed.launch(pi(&bed).args(screens)).wait();
        // JSON mode always prints the session's header.
        assert_eq!(
            (ran.exit, ran.stdout.lines().count(), &*ran.stderr),
            (Some(0), lines, ""),
            "{ran}"
        );
    }
    assert_eq!((settings(), bed.gateway.count()), (before, 0));
}

#[test]
fn a_run_s_changes_are_shown_applied_undone_and_redone() {
    let bed = dirty();
    install(&bed);
    let step = agent("a", &write("a.txt", "\u{1b}[2Jnew\n"), "isolation: 'worktree'");
    bed.run(&format!("await {step}"), &[]).json(0);
    let mut pi = Pi::start(&bed, &[]);
    for (command, part, is_there) in [
        ("/diff", "+\\u001b[2Jnew", false),
        ("/diff last a --stat", "1 file changed, +1 -0", false),
        ("/apply", "<RUN>", false),
        ("/apply --trust", "no run is named `--trust`", false),
        ("/apply last", "added    a.txt", true),
        ("/undo last", "`muleteer undo r1 --redo` reverses this", false),
        ("/undo r1 --redo", "added    a.txt", true),
    ] {
        pi.enter(command);
        has(&pi.notice(), part);
        assert_eq!(bed.path("a.txt").exists(), is_there, "after {command}");
    }
    bed.write("a.txt", "mine\n");
    pi.enter("/undo r1");
    let refusal = pi.shown("notify");
    assert_eq!(refusal["notifyType"], "error");
    has(&refusal["message"], "conflict a.txt");
    assert_eq!(bed.read("a.txt"), "mine\n");
}
