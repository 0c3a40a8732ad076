//! MCP, against the protocol's reference servers.

use std::fs;

use muleteer_sim::Reply;
use rustix::process::{Pid, Signal};
use serde_json::json;

use super::{calling, has};
use crate::bed::{Bed, KEY, eventually};

const BIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/bin");

/// Settings for a server that is the shell's `script`. Each start adds its process's id to `started`.
fn server(name: &str, script: &str) -> String {
    format!("[mcp_servers.{name}]\ncommand = 'sh'\nargs = ['-c', 'echo $$ >> started; {script}']\n")
}

fn everything() -> String {
    server("all", &format!("exec {BIN}/node {BIN}/mcp-server-everything"))
}

fn started(bed: &Bed) -> Vec<Pid> {
    let list = fs::read_to_string(bed.path("started")).unwrap_or_default();
    list.lines().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect()
}

fn await_their_end(bed: &Bed) {
    for id in started(bed) {
        eventually("a server to end", || {
            let ran =
                bed.launch(bed.sealed("ps").args(["-o", "stat=", "-p", &id.to_string()])).wait();
            (ran.exit != Some(0) || ran.stdout.trim().starts_with('Z')).then_some(())
        });
    }
}

#[test]
fn one_server_serves_every_step_inherits_no_key_and_ends_with_the_run() {
    let bed = Bed::new();
    bed.settings(&format!(
        "{}env = {{ MODE = 'plain', ITS_TOKEN = 'env:GIVEN' }}\n[web_search]\nbackend = 'mcp'\ntool = 'mcp__all__echo'",
        everything()
    ));
    let prompt = json!(calling(&[
        ("mcp__all__get-sum", json!({ "a": 2, "b": 3 })),
        ("mcp__all__get-sum", json!({ "a": "two" })),
        ("mcp__all__get-env", json!({})),
        ("mcp__all__get-tiny-image", json!({})),
        ("web_search", json!({ "query": "mules" })),
    ]));
    bed.workflow(&format!(
        "await parallel([1, 2].map(() => () => agent('Hello.'))); await agent({prompt})"
    ));
    assert_eq!(bed.cli(&["plan", "w"]).exit, Some(0));
    bed.cli(&["run", "w", "--simulate", "--json"]).json(0);
    assert_eq!(started(&bed), []);

    bed.launch(bed.command(&["run", "w", "--json"]).env("GIVEN", "canary-for-server"))
        .wait()
        .json(0);
    let results = bed.results();
    assert_eq!(results[0], "The sum of 2 and 3 is 5.");
    assert!(results[1].starts_with("error: "), "{results:?}");
    has(&results[2], r#""MODE": "plain""#);
    has(&results[2], r#""ITS_TOKEN": "[redacted]""#);
    assert!(!["ACME_KEY", "GIVEN", KEY].iter().any(|it| results[2].contains(it)), "{results:?}");
    has(&bed.latest().body.to_string(), "image/png");
    assert_eq!(results[4], "Echo: mules");
    assert_eq!(started(&bed).len(), 1);
    await_their_end(&bed);
}

#[test]
fn a_projects_servers_need_trust_and_a_step_gets_only_what_it_may_use() {
    let bed = Bed::new();
    let args = json!([format!("{BIN}/mcp-server-filesystem"), "${FOLDER:-.}"]);
    let servers = json!({ "mcpServers": {
        "files": { "command": format!("{BIN}/node"), "args": args },
        "unset": { "command": "${NOWHERE}" },
    }});
    bed.write(".mcp.json", servers.to_string());
    bed.write(
        ".claude/agents/a.md",
        "---\nname: a\ntools: mcp__files__list_directory, mcp__files__fly\n---\nGo.",
    );
    let write = calling(&[(
        "mcp__files__write_file",
        json!({ "path": bed.path("a.txt"), "content": "x" }),
    )]);
    let script = format!(
        "await agent('Hello.', {{ agentType: 'a' }}); await agent('Hello.', {{ agentType: 'Explore' }}); await agent({})",
        json!(write)
    );
    has(&bed.run(&script, &[]).stderr, "the .mcp.json of a trusted project");
    assert!(!bed.path("a.txt").exists());

    let before = bed.gateway.count();
    let ran = bed.run(&script, &["--trust"]);
    assert_eq!(ran.json(0)["steps"][2]["changes"][0]["path"], "a.txt");
    has(&ran.stderr, "`mcp__files__fly`, which nothing provides");
    has(&ran.stderr, "the MCP server `unset` needs NOWHERE, which is not set");
    let requests = &bed.gateway.requests()[before..];
    assert_eq!(requests[0].tool_names(), ["mcp__files__list_directory"]);
    let explorer = requests[1].tool_names();
    assert!(
        explorer.contains(&"mcp__files__read_text_file")
            && !explorer.contains(&"mcp__files__write_file")
    );

    let refused =
        bed.write(".mcp.json", "{\n  \"mcpServers\": {,}\n}").run(&script, &["--trust"]).json(2);
    has(refused["error"]["message"].as_str().unwrap(), ".mcp.json:2:18: this is not JSON");
}

#[test]
fn no_server_survives_the_killing_of_muleteer() {
    let bed = Bed::with(|_| Reply::stall());
    let script = "sleep 600 & echo $! >> started; wait";
    let live = bed.settings(&server("deaf", script)).start(&["task", "Hello."]);
    eventually("the server and its child", || (started(&bed).len() == 2).then_some(()));
    live.signal(Signal::KILL);
    await_their_end(&bed);
}

#[test]
fn pi_and_claude_code_get_a_servers_tools_too() {
    for runner in ["pi", "claude"] {
        let bed = Bed::new();
        let prompt = calling(&[("mcp__all__echo", json!({ "message": "hi" }))]) + "@@echo@@";
        let mut command =
            bed.settings(&everything()).command(&["task", &prompt, "--json", "--runner", runner]);
        command.env("PATH", format!("{BIN}:{}", env!("PATH")));
        command.env("HTTPS_PROXY", bed.gateway.url());
        has(bed.launch(&mut command).wait().json(0)["result"].as_str().unwrap(), "Echo: hi");
    }
}
