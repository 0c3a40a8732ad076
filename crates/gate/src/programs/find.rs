//! `find`.

use super::among;
use crate::shell::{UNKNOWN, matches};

const RUNS: &str = "-exec -execdir -ok -okdir";
pub(super) const WRITES: &str = "-fls -fprint -fprint0 -fprintf";

/// Names that most `.git` folders hold.
const IN_GIT: &str = "HEAD index main master objects pack-0.idx pack-0.pack packed-refs refs";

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
    let enters_git = enters_git(tests, &names);
    if names.is_empty() {
        let takes_all = tests.iter().all(|word| word == "-delete");
        names.push(if takes_all { String::new() } else { format!("/{UNKNOWN}") });
    }
    names.extend(enters_git.then(|| "/.git/objects".to_owned()));
    let here = [".".to_owned()];
    let starts = if starts.is_empty() { &here } else { starts };
    starts
        .iter()
        .take(32)
        .flat_map(|start| names.iter().take(32).map(move |name| format!("{start}{name}")))
        .collect()
}

/// Whether `tests`, which ask for `names`, would find git's own files in a `.git` folder.
fn enters_git(tests: &[String], names: &[String]) -> bool {
    let is_left_out = |at: usize| {
        (at > 0 && among(&tests[at - 1], "! -not"))
            || tests[at..].iter().take_while(|word| *word != "-print").any(|word| word == "-prune")
    };
    let keeps_out = tests.windows(2).enumerate().any(|(at, pair)| {
        let names_git = pair[1].contains(".git") || among(&pair[1], r".* */.* */\.* ./.* .?*");
        match pair[0].as_str() {
            "-maxdepth" => among(&pair[1], "0 1"),
            "-type" | "-xtype" => !pair[1].contains(['d', 'f']),
            "-name" => names_git && tests[at..].iter().any(|word| word == "-prune"),
            "-path" | "-ipath" | "-wholename" | "-regex" | "-iregex" => {
                names_git == is_left_out(at)
            }
            _ => false,
        }
    });
    let is_in_git = |name: &String| {
        let pattern = name.rsplit('/').next().unwrap_or_default();
        IN_GIT.split(' ').any(|name| matches(pattern, name))
    };
    !keeps_out && (names.is_empty() || names.iter().any(is_in_git))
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
