//! `find`.

use super::among;
use crate::shell::UNKNOWN;

const RUNS: &str = "-exec -execdir -ok -okdir";
pub(super) const WRITES: &str = "-fls -fprint -fprint0 -fprintf";

/// Paths that stand for what it would find.
pub(crate) fn found(arguments: &[String]) -> Vec<String> {
    let arguments =
        &arguments[arguments.iter().take_while(|word| among(word, "-H -L -P")).count()..];
    let (starts, tests) = arguments
        .split_at(arguments.iter().take_while(|word| !word.starts_with(['-', '(', '!'])).count());
    let tests = &tests[..tests.iter().take_while(|word| !among(word, RUNS)).count()];
    let is_negated = |at: usize| at > 0 && among(&tests[at - 1], "! -not");
    let mut names: Vec<String> = (tests.windows(2).enumerate())
        .filter(|(at, pair)| among(&pair[0], "-name -iname") && !is_negated(*at))
        .filter(|(at, _)| tests.get(at + 2).is_none_or(|next| next != "-prune"))
        .map(|(_, pair)| format!("/{UNKNOWN}/{}", pair[1]))
        .collect();
    if names.is_empty() {
        let takes_all = tests.iter().all(|word| word == "-delete");
        names.push(if takes_all { String::new() } else { format!("/{UNKNOWN}") });
    }
    let here = [".".to_owned()];
    let starts = if starts.is_empty() { &here } else { starts };
    starts
        .iter()
        .take(32)
        .flat_map(|start| names.iter().take(32).map(move |name| format!("{start}{name}")))
        .collect()
}

/// The commands that it would run.
pub(crate) fn commands(arguments: &[String]) -> Vec<Vec<String>> {
    let (found, mut commands) = (found(arguments), Vec::new());
    for part in arguments.split(|word| among(word, RUNS)).skip(1) {
        let words = &part[..part.iter().take_while(|word| !among(word, "; +")).count()];
        let filled =
            found.iter().map(|path| words.iter().map(|word| word.replace("{}", path)).collect());
        commands.extend(filled.filter(|_| !words.is_empty()));
    }
    commands
}
