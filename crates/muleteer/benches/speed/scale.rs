//! How Muleteer's costs grow: from a run of nothing to crowds, long runs and long conversations.

use std::time::Duration;

use muleteer_sim::Reply;
use serde_json::json;

use crate::Result;
use crate::bed::Bed;
use crate::contest::CONCURRENCY;
use crate::target::Bound::AtMost;
use crate::target::Target;
use crate::trial::{Pace, Trial};

const STARTS: usize = 51;
const CROWD: u32 = 1_000;
const SLOW_REPLY: Duration = Duration::from_millis(500);

pub(crate) fn measure(rounds: usize) -> Result<Vec<Target>> {
    let [start] = medians(STARTS, start()?)?;
    let [crowd, overrun, growth, resume, journal] = medians(rounds, || {
        let [growth, resume] = long_run()?;
        let journal = conversation(500)? / conversation(250)?;
        Ok([crowd()?, overrun()?, growth, resume, journal])
    })?;
    Ok(vec![
        Target::new("A run with no steps, from start to exit, in ms", start, AtMost(20.0)),
        Target::new("Peak memory with 1,000 agents live at once, in MiB", crowd, AtMost(150.0)),
        Target::new("Wall time beyond the critical path, in percent", overrun, AtMost(5.0)),
        Target::new("CPU for 10,000 steps, times that for 1,000", growth, AtMost(11.0)),
        Target::new("Resuming 10,000 finished steps, in seconds", resume, AtMost(2.0)),
        Target::new("The journal of 500 turns, times that of 250", journal, AtMost(2.2)),
    ])
}

fn medians<const N: usize>(
    rounds: usize,
    round: impl Fn() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let mut rounds = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|figure| {
        rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        rounds[rounds.len() / 2][figure]
    }))
}

fn start() -> Result<impl Fn() -> Result<[f64; 1]>> {
    let bed = Bed::new("return 0", |_, _| Reply::bad_request())?;
    Ok(move || {
        let usage = bed.measure(&mut bed.muleteer(&["run", "bench.js"]), 0)?;
        Ok([usage.wall.as_secs_f64() * 1e3])
    })
}

fn crowd() -> Result<f64> {
    Ok(Trial::new(CROWD, 1, Pace::AllHeld)?.on_muleteer(CROWD)?.peak_mib)
}

fn overrun() -> Result<f64> {
    let (lanes, depth) = (100, 5);
    let usage = Trial::new(lanes, depth, Pace::After(SLOW_REPLY))?.on_muleteer(lanes)?;
    Ok((usage.wall.div_duration_f64(SLOW_REPLY * 2 * depth) - 1.0) * 100.0)
}

/// The growth of the CPU with ten times the steps, and the seconds that resuming them takes.
fn long_run() -> Result<[f64; 2]> {
    let short = |_| Ok(Trial::new(100, 10, Pace::AtOnce)?.on_muleteer(CONCURRENCY)?.cpu);
    let five_short = || (0..5).map(short).sum::<Result<Duration>>();
    let trial = Trial::new(1_000, 10, Pace::AtOnce)?;
    // A shared machine's speed drifts, so both sizes get as much work, around the same moment.
    let (before, long, after) = (five_short()?, trial.on_muleteer(CONCURRENCY)?, five_short()?);
    let resumed = trial.run(trial.bed.muleteer(&["resume", "r1"]))?;
    Ok([long.cpu.div_duration_f64((before + after) / 10), resumed.wall.as_secs_f64()])
}

/// The bytes in the journal after one step of so many turns.
fn conversation(turns: usize) -> Result<f64> {
    let bed = Bed::new("return agent('Write.')", move |request, out| match request.turn() {
        turn if turn < turns => {
            let (path, content) = (out.join(turn.to_string()), "x".repeat(500));
            Reply::call("write", json!({ "path": path, "content": content }))
        }
        turn => Reply::text(turn.to_string()),
    })?;
    bed.measure(&mut bed.muleteer(&["run", "bench.js"]), turns)?;
    Ok(bed.journal_size() as f64)
}
