//! What a contract lets a step touch.

use serde_json::json;

use super::{bash, step, write};
use crate::bed::Bed;

/// A command whose writes no parser can see.
fn opaque_command(code: &str) -> String {
    bash(&format!("perl -e '{code}'"))
}

#[test]
fn the_option_holds_tools_and_commands_to_the_owned_paths() {
    let bed = Bed::new();
    let tries = [
        write("src/deep/a", "x"),
        write("by-tool", "x"),
        bash("echo x > by-shell"),
        opaque_command(r#"open(F, ">by-perl"); print F "x""#),
        write("out/report.md", "first"),
        bash("mkdir -p out && echo second >> out/report.md"),
        write("out/report.md", "third"),
        opaque_command(
            r#"open(F, ">>out/report.md"); print F ", fourth"; open(G, ">src/b"); print G "x""#,
        ),
    ];
    let contract = json!({"contract": {"artifacts": ["out/report.md"], "owns": ["src", "unused.txt"], "checks": ["touch by-check"]}});
    bed.run(&step(&tries.each_ref().map(String::as_str), contract), &[]).json(0);
    assert_eq!(bed.read("out/report.md"), "third, fourth");
    let exists = |path| bed.path(path).exists();
    assert_eq!(["src/deep/a", "src/b", "by-check"].map(exists), [true; 3]);
    assert_eq!(["by-tool", "by-shell", "by-perl", "unused.txt"].map(exists), [false; 4]);
}

#[test]
fn markers_bind_the_file_tools_and_report_the_shell() {
    let bed = Bed::new();
    let lines = [
        "DRIVER-OWNS: src/**",
        "DRIVER-ARTIFACTS: a.md",
        &write("a.md", "x"),
        &write("by-tool", "x"),
        &bash("echo x > by-shell"),
    ];
    let ran = bed.run(&step(&lines, json!({})), &[]);
    assert_eq!(
        (ran.exit, bed.path("by-tool").exists(), bed.path("by-shell").exists()),
        (Some(0), false, true)
    );
    assert!(ran.stderr.contains("files that it does not own: by-shell\n"), "{ran}");
}

#[test]
fn a_read_scope_binds_under_the_option_and_for_markers_under_sandbox() {
    let reads = [
        r#"@@tool read {"path":"apart/x"}@@"#,
        &opaque_command(r#"print `cat apart/x node_modules/x docs/x`"#),
    ]
    .join("\n");
    let seen = |marker: &str, options, flags: &[&str]| {
        let bed = Bed::new();
        bed.write("apart/x", "<apart>")
            .write("docs/x", "<docs>")
            .write("node_modules/x", "<module>");
        bed.run(&step(&[marker, &reads], options), flags).json(0);
        let results = format!("{:?}", bed.gateway.requests().last().unwrap().tool_results());
        ["<apart>", "<docs>", "<module>"].map(|content| results.contains(content))
    };
    assert_eq!(seen("DRIVER-READ-SCOPE: docs", json!({}), &[]), [true, true, true]);
    assert_eq!(seen("DRIVER-READ-SCOPE: docs", json!({}), &["--sandbox"]), [false, true, true]);
    assert_eq!(seen("", json!({"contract": {"readScope": ["docs"]}}), &[]), [false, true, false]);
}

#[test]
fn markers_narrow_the_tools_and_never_widen_an_agents() {
    let bed = Bed::new();
    bed.write(".claude/agents/a.md", "---\nname: a\ntools: Read, Glob, Grep\n---\nLook.");
    let markers = ["DRIVER-TOOLS: read,find grep, bash", "DRIVER-EXCLUDE-TOOLS: grep"];
    bed.run(&(step(&markers, json!({})) + &step(&markers, json!({"agentType": "a"}))), &[]).json(0);
    let requests = bed.gateway.requests();
    assert_eq!(
        [requests[0].tool_names(), requests[1].tool_names()],
        [vec!["read", "bash", "find"], vec!["read", "find"]]
    );
}

#[test]
fn run_and_plan_warn_of_lanes_that_own_the_same_path() {
    let body = "await parallel(['src', 'docs', './src/a.rs'].map((path, n) => () => agent(`DRIVER-OWNS: ${path}`, { label: `l${n}` })))
        await agent('DRIVER-OWNS: src')";
    let bed = Bed::new();
    let warning = "steps l0 and l2 run together and both own src/a.rs";
    assert!(bed.run(body, &[]).stderr.contains(warning));
    assert!(bed.cli(&["plan", "w"]).stdout.contains(warning));
}
