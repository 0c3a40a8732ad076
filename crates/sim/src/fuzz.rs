//! Seeded mutations of sample input, for testing the parsers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const DEFAULT_ROUNDS: u64 = 3_000;

/// What parsers trip on: delimiters, characters of several bytes, broken UTF-8 and extreme numbers.
#[rustfmt::skip]
const EDGE_CASES: &[&[u8]] = &[
    b"\n", b"\r", b"\r\n", b"\n\n", b" ", b"\t", b"\0", b"\"", b"'", b"`", b"\\", b"#", b":", b"=", b",", b"-", b"---",
    b"{", b"}", b"[", b"]", b"(", b")", b"null", b"\"\"", b"-1", b"1e999", b"18446744073709551615", b"\\ud800",
    "é".as_bytes(), "\u{a0}".as_bytes(), "\u{feff}".as_bytes(), "\u{2028}".as_bytes(), "🐎".as_bytes(), b"\xff",
];

/// Gives `check` many mutations of `samples`: the same ones each time, and as many as `FUZZ_ROUNDS` says.
///
/// # Panics
/// With the input, if `check` does.
pub fn fuzz(samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    #[expect(clippy::disallowed_methods, reason = "only tests come here")]
    let rounds = std::env::var("FUZZ_ROUNDS").ok().and_then(|rounds| rounds.parse().ok());
    for seed in 0..rounds.unwrap_or(DEFAULT_ROUNDS) {
        let mut random = Rng::with_seed(seed);
        let [sample, other_sample] =
            [(); 2].map(|()| samples[random.usize(..samples.len())].as_ref());
        let mut input = sample.to_vec();
        for _ in 0..random.usize(1..=6) {
            mutate(&mut input, other_sample, &mut random);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "seed {seed} gave b\"{}\"", input.escape_ascii());
    }
}

/// Replaces a few bytes of `input`.
fn mutate(input: &mut Vec<u8>, other_sample: &[u8], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let width = [0, 0, 1, 8, 64][random.usize(..5)];
    let end = (start + random.usize(..=width)).min(input.len());
    let new = match random.usize(..5) {
        0 => Vec::new(),
        1 => input[start..end].repeat(random.usize(2..200)),
        2 => other_sample
            .iter()
            .skip(random.usize(..=other_sample.len()))
            .take(random.usize(..200))
            .copied()
            .collect(),
        _ => EDGE_CASES[random.usize(..EDGE_CASES.len())].to_vec(),
    };
    input.splice(start..end, new);
}
