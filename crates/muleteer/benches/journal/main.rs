//! How quick commands stay as the journal grows. See docs/performance.md.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the figures are its output")]

mod first_frame;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use muleteer_core::{Event, Key, Record};
use muleteer_journal::{Journal, NewRun};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How many runs have how many steps: 100,000 in all. The last is as long as a run may be by default.
const LARGE: [(usize, usize); 3] = [(1_000, 9), (900, 100), (1, 1_000)];
const SMALL: [(usize, usize); 1] = [(1, 1)];
const LAST_RUN: &str = "last";
/// The tool calls of a step in the last run. Other steps make one, to keep the file near 400 MB.
const LONG_STEP: usize = 20;
const ROUNDS: usize = 11;

/// Each command, and the milliseconds that it may take.
const COMMANDS: [(&[&str], Option<u64>); 6] = [
    (&["status"], Some(50)),
    (&["status", LAST_RUN], Some(50)),
    (&["stats", "--since", "30d"], Some(500)),
    (&["stats", "--since", "30d", "--by", "program,role,route,arm"], Some(500)),
    (&["recommend"], None),
    (&["ui"], Some(100)),
];

const SETTINGS: &str = r#"
[providers.acme]
api = "anthropic-messages"
base_url = "http://127.0.0.1:1"
[groups.all]
routes = [{ model = "acme/m0" }, { model = "acme/m1" }, { model = "acme/m2" }, { model = "acme/m3" }]
[[rollouts]]
percent = 20
thinking = "low"
"#;

fn main() -> Result<()> {
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let (small, large) = (tempfile::tempdir()?, tempfile::tempdir()?);
    eprintln!("writing the journal");
    fill(small.path(), &SMALL)?;
    let steps = fill(large.path(), &LARGE)?;
    let counted = muleteer(large.path(), &["stats", "--since", "30d", "--json"]).output()?;
    if serde_json::from_slice::<Value>(&counted.stdout)?["total"]["succeeded"] != steps {
        return Err("`stats` does not count every step".into());
    }

    println!("| Command | 1 step | {steps} steps | Ratio | Target |\n|---|---|---|---|---|");
    let mut missed = Vec::new();
    for (arguments, target) in COMMANDS {
        let [least, most] = medians([small.path(), large.path()], arguments)?;
        let (name, millis) = (arguments.join(" "), |time: Duration| time.as_secs_f64() * 1e3);
        println!(
            "| `{name}` | {:.1} ms | {:.1} ms | {:.1} | {} |",
            millis(least),
            millis(most),
            most.div_duration_f64(least),
            target.map(|target| format!("{target} ms")).unwrap_or_default(),
        );
        missed.extend(target.filter(|&target| most >= Duration::from_millis(target)).map(|_| name));
    }
    let megabytes = fs::metadata(large.path().join("journal.sqlite"))?.len() / 1_000_000;
    println!("\nWall times, the median of {ROUNDS}. The journal is {megabytes} MB.");
    if missed.is_empty() { Ok(()) } else { Err(format!("missed: {}", missed.join("; ")).into()) }
}

fn muleteer(home: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muleteer"));
    command.args(arguments).current_dir(home).stdin(Stdio::null());
    command.env_clear().env("PATH", env!("PATH")).env("MULETEER_HOME", home);
    command
}

/// The journals take turns, so that a change in the machine's load falls on both.
fn medians(homes: [&Path; 2], arguments: &[&str]) -> Result<[Duration; 2]> {
    let mut series = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (home, times) in homes.iter().zip(&mut series) {
            if arguments == ["ui"] {
                times.push(first_frame::time(muleteer(home, arguments), LAST_RUN)?);
                continue;
            }
            let started = Instant::now();
            let output = muleteer(home, arguments).output()?;
            times.push(started.elapsed());
            if !output.status.success() {
                return Err(String::from_utf8_lossy(&output.stderr).into());
            }
        }
    }
    Ok(series.map(|mut times| {
        times.sort();
        times[ROUNDS / 2]
    }))
}

/// Writes runs as the engine does, spread over three weeks. Gives the number of steps.
fn fill(home: &Path, shape: &[(usize, usize)]) -> Result<usize> {
    fs::write(home.join("config.toml"), SETTINGS)?;
    let sizes: Vec<_> = shape.iter().flat_map(|&(runs, steps)| vec![steps; runs]).collect();
    let (mut rng, project) = (fastrand::Rng::with_seed(1), home.canonicalize()?);
    let mut at = Timestamp::now() - SignedDuration::from_hours(21 * 24);
    for (number, &steps) in sizes.iter().enumerate() {
        let is_last = number + 1 == sizes.len();
        let mut writer = Journal::open(home)?.claim(&NewRun {
            project: &project,
            name: is_last.then_some(LAST_RUN),
            program: &format!("program-{}", number % 5),
            simulated: false,
            fresh: false,
            launch: Value::Null,
        })?;
        let mut append = |events: Vec<Value>, pace: i64| -> Result<()> {
            let record = |event| {
                at += SignedDuration::from_millis(pace);
                Ok(Record { at, event: serde_json::from_value::<Event>(event)? })
            };
            Ok(writer.append(&events.into_iter().map(record).collect::<Result<Vec<_>>>()?)?)
        };
        let arm = json!({"rollout": "default", "treated": rng.u8(..100) < 20});
        append(vec![json!({"pass_started": {"rollout": arm}})], 0)?;
        for index in 0..steps {
            let calls = if is_last { LONG_STEP } else { 1 };
            append(step(index, calls, &mut rng), rng.i64(100..2_000))?;
        }
        append(vec![json!({"pass_ended": {"status": "ok", "result": "done"}})], 0)?;
    }
    Ok(sizes.iter().sum())
}

/// The events of a step that makes that many tool `calls`. One in ten first fails on another route.
fn step(index: usize, calls: usize, rng: &mut fastrand::Rng) -> Vec<Value> {
    let (step, role) = (format!("step-{index}"), format!("role-{}", index % 4));
    let start = |model: u8| {
        let route = json!({"runner": "builtin", "model": format!("acme/m{}", model % 4)});
        json!({"attempt_started": {"step": step, "route": route, "group": "all",
            "decided_by": "program", "passed_over": [], "continues": false}})
    };
    let end = |fault: Value| json!({"attempt_ended": {"step": step, "fault": fault, "changes": {"files": []}}});
    let progress = |event: Value| json!({"progress": {"step": step, "event": event}});
    let turn = |block: Value| {
        let tokens = json!({"input": 900, "output": 150, "cache_read": 9_000, "cache_write": 0});
        let message = json!({"assistant": {"model": "acme/m0", "blocks": [block]}});
        progress(json!({"said": {"message": message, "usage": {"tokens": tokens, "cost": 0.004}}}))
    };

    let mut events = vec![json!({"step_asked": {"step": step, "key": Key::of(index.into()),
        "label": step, "phase": role, "role": role, "bound": index.is_multiple_of(2)}})];
    let model = rng.u8(..4);
    if rng.u8(..10) == 0 {
        events.extend([start(model + 1), end(json!({"kind": "overloaded", "message": "busy"}))]);
    }
    events.extend([
        start(model),
        progress(json!({"said": {"message": {"user": "ask ".repeat(100)}}})),
    ]);
    for _ in 0..calls {
        let result = json!({"call": "c", "content": [{"text": "a line of the file\n".repeat(50)}]});
        events.extend([
            turn(json!({"call": {"id": "c", "name": "read", "arguments": {"path": "src/lib.rs"}}})),
            progress(json!({"tool_started": {"tool": "read", "subject": "src/lib.rs", "mutates": false}})),
            progress(json!({"said": {"message": {"tool": result}}})),
        ]);
    }
    events.extend([
        turn(json!({"text": "Done."})),
        end(Value::Null),
        json!({"step_answered": {"step": step, "answer": "Done.", "spent": 0}}),
    ]);
    events
}
