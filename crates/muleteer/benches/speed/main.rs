//! Muleteer beside Claude Code's own workflow runtime, and as its work grows. See docs/performance.md.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the figures are its output")]

mod bed;
mod contest;
mod floor;
mod process;
mod scale;
mod target;
mod trial;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USUAL_ROUNDS: usize = 3;

fn main() -> Result<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    if let [mark, url, first, second] = &words[..]
        && mark == floor::MARK
    {
        return floor::work(url, [first.clone(), second.clone()]);
    }
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let rounds = words.first().map_or(Ok(USUAL_ROUNDS), |word| word.parse());
    let rounds = rounds.ok().filter(|&rounds| rounds > 0).ok_or("usage: scripts/bench [ROUNDS]")?;

    println!("Rounds: {rounds}. Machine: {}.\n", process::machine());
    let mut targets = contest::hold(rounds)?;
    targets.extend(scale::measure(rounds)?);
    target::judge(&targets)
}
