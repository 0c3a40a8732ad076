//! The CPU that a step takes on Claude Code's runtime, on Muleteer, and at the floor.

use std::time::Duration;

use crate::process::Usage;
use crate::target::{Bound, Target};
use crate::trial::{Pace, Trial};
use crate::{Result, floor};

pub(crate) const STEPS: u32 = 500;
pub(crate) const CONCURRENCY: u32 = 16;

/// Claude Code runs two agents at once on two cores, so Muleteer is measured at that pace too.
const CONTENDERS: [&str; 4] = [
    "Claude Code",
    "Muleteer, 16 steps at once (the default)",
    "Muleteer, 2 steps at once",
    "The floor, 16 steps at once",
];

struct Measured {
    usage: Usage,
    /// The size in bytes of a step's first request.
    first_request: usize,
}

/// Prints the table, and gives the targets that rest on it.
pub(crate) fn hold(rounds: usize) -> Result<Vec<Target>> {
    let mut series = CONTENDERS.map(|_| Vec::new());
    // Contenders take turns, so that a change in the machine's load falls on them all.
    for _ in 0..rounds {
        series.iter_mut().zip(round()?).for_each(|(series, measured)| series.push(measured));
    }
    series.iter_mut().for_each(|series| series.sort_by_key(|measured| measured.usage.cpu));
    let [claude_code, muleteer, _, floor] = series.each_ref().map(|series| &series[rounds / 2]);

    println!(
        "| {STEPS} steps | CPU a step | Range | Times less CPU | Times the floor | Wall time | First request |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (name, series) in CONTENDERS.iter().zip(&series) {
        let usual = &series[rounds / 2];
        println!(
            "| {name} | {:.2} ms | {:.2} to {:.2} | {:.1} | {:.1} | {:.1} s | {} bytes |",
            millis_a_step(usual.usage.cpu),
            millis_a_step(series[0].usage.cpu),
            millis_a_step(series[rounds - 1].usage.cpu),
            cpu_ratio(claude_code, usual),
            cpu_ratio(usual, floor),
            usual.usage.wall.as_secs_f64(),
            usual.first_request,
        );
    }
    Ok(vec![
        Target::new(
            "CPU a step, times less than Claude Code",
            cpu_ratio(claude_code, muleteer),
            Bound::AtLeast(30.0),
        ),
        Target::new(
            "A step's first request, in KB",
            muleteer.first_request as f64 / 1e3,
            Bound::AtMost(6.0),
        ),
    ])
}

fn round() -> Result<[Measured; 4]> {
    let trial = || Trial::new(STEPS, 1, Pace::AtOnce);
    let [claude_code, usual, narrow, bare] = [trial()?, trial()?, trial()?, trial()?];
    let measured =
        |usage, trial: &Trial| Measured { usage, first_request: trial.requests()[0].len() };
    Ok([
        measured(claude_code.run(claude_code.bed.claude_code())?, &claude_code),
        measured(usual.on_muleteer(CONCURRENCY)?, &usual),
        measured(narrow.on_muleteer(2)?, &narrow),
        measured(bare.run(floor::command(&bare.bed, usual.requests())?)?, &bare),
    ])
}

fn cpu_ratio(more: &Measured, less: &Measured) -> f64 {
    more.usage.cpu.div_duration_f64(less.usage.cpu)
}

fn millis_a_step(total: Duration) -> f64 {
    (total / STEPS).as_secs_f64() * 1e3
}
