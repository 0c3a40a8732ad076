//! Muleteer beside Claude Code's own workflow runtime. See docs/performance.md.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the figures are its output")]

mod process;
mod trial;

use std::error::Error;
use std::time::Duration;

use trial::{Contender, Measured, Pace};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const STEPS: u32 = 500;
const CROWD: u32 = 1_000;
const USUAL_ROUNDS: usize = 3;

const LEAST_CPU_RATIO: f64 = 10.0;
const MOST_CROWD_MIB: f64 = 200.0;
const MOST_REQUEST_BYTES: usize = 6_000;

/// Claude Code runs two agents at once on two cores, so Muleteer is measured at that pace too.
const CONTENDERS: [(&str, Contender); 3] = [
    ("Claude Code", Contender::ClaudeCode),
    ("Muleteer, 16 steps at once (the default)", Contender::Muleteer { concurrency: 16 }),
    ("Muleteer, 2 steps at once", Contender::Muleteer { concurrency: 2 }),
];

fn main() -> Result<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let rounds = words.first().map_or(Ok(USUAL_ROUNDS), |word| word.parse());
    let rounds = rounds.ok().filter(|&rounds| rounds > 0).ok_or("usage: scripts/bench [ROUNDS]")?;

    let mut crowd_mib = 0.0_f64;
    let mut series = CONTENDERS.map(|_| Vec::new());
    // Contenders take turns, so that a change in the machine's load falls on them all.
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        let crowd = Contender::Muleteer { concurrency: CROWD };
        crowd_mib = crowd_mib.max(trial::run(crowd, CROWD, Pace::AllHeld)?.usage.peak_mib);
        for ((_, contender), series) in CONTENDERS.iter().zip(&mut series) {
            series.push(trial::run(*contender, STEPS, Pace::AtOnce)?);
        }
    }
    for series in &mut series {
        series.sort_by_key(|measured| measured.usage.cpu);
    }
    report(&series, crowd_mib);
    judge(median(&series[0]), median(&series[1]), crowd_mib)
}

fn report(series: &[Vec<Measured>], crowd_mib: f64) {
    println!("| {STEPS} steps | CPU a step | Range | Times less CPU | Wall time | First request |");
    println!("|---|---|---|---|---|---|");
    for ((name, _), rounds) in CONTENDERS.iter().zip(series) {
        let usual = median(rounds);
        println!(
            "| {name} | {:.2} ms | {:.2} to {:.2} | {:.1} | {:.1} s | {} bytes |",
            millis_a_step(usual.usage.cpu),
            millis_a_step(rounds[0].usage.cpu),
            millis_a_step(rounds[rounds.len() - 1].usage.cpu),
            cpu_ratio(median(&series[0]), usual),
            usual.usage.wall.as_secs_f64(),
            usual.first_request,
        );
    }
    println!("\nWith {CROWD} agents live at once, Muleteer's peak memory is {crowd_mib:.0} MiB.");
    println!("\nRounds: {}. Machine: {}.", series[0].len(), process::machine());
}

fn judge(claude_code: &Measured, muleteer: &Measured, crowd_mib: f64) -> Result<()> {
    if cpu_ratio(claude_code, muleteer) < LEAST_CPU_RATIO {
        Err(format!("missed: at least {LEAST_CPU_RATIO} times less CPU").into())
    } else if crowd_mib > MOST_CROWD_MIB {
        Err(format!("missed: {CROWD} agents within {MOST_CROWD_MIB} MiB").into())
    } else if muleteer.first_request >= MOST_REQUEST_BYTES {
        Err(format!("missed: a first request under {MOST_REQUEST_BYTES} bytes").into())
    } else {
        Ok(())
    }
}

fn median(sorted: &[Measured]) -> &Measured {
    &sorted[sorted.len() / 2]
}

fn cpu_ratio(peer: &Measured, other: &Measured) -> f64 {
    peer.usage.cpu.div_duration_f64(other.usage.cpu)
}

fn millis_a_step(total: Duration) -> f64 {
    (total / STEPS).as_secs_f64() * 1e3
}
