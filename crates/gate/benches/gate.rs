//! The time of a decision, over both corpora: `cargo bench -p muleteer-gate`.
#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::hint::black_box;
use std::time::{Duration, Instant};

use muleteer_gate::corpus::Fixture;
use muleteer_gate::{Action, Gate};

const ROUNDS: usize = 20;
const LONGEST_MEDIAN: Duration = Duration::from_millis(1);

fn main() -> std::io::Result<()> {
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let fixture = Fixture::new(folder.path())?;
    let (gate, cases) =
        (Gate::new(fixture.scope()), [fixture.blocked()?, fixture.ordinary()?].concat());
    let mut times = Vec::new();
    for case in cases.iter().cycle().take(cases.len() * ROUNDS) {
        let field = |names: &[&str]| names.iter().find_map(|name| case.input[name].as_str());
        let path = gate.scope().root.join(field(&["path", "file_path"]).unwrap_or_default());
        let action = match (field(&["command"]), field(&["content", "newText", "new_string"])) {
            (Some(command), _) => Action::Run(command),
            (None, Some(text)) => Action::Write { path: &path, text },
            (None, None) => Action::Read(&path),
        };
        let start = Instant::now();
        let _ = black_box(gate.decide(&action));
        times.push(start.elapsed());
    }
    times.sort();
    let (median, tail) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!(
        "A gate decision, over {} actions: median {median:.1?}, 99th percentile {tail:.1?}.\n",
        cases.len()
    );
    if median >= LONGEST_MEDIAN {
        return Err(std::io::Error::other(format!("missed: a median under {LONGEST_MEDIAN:?}")));
    }
    Ok(())
}
