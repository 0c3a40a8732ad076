//! What `find` would find and run.

use super::among;
use crate::shell::{UNKNOWN, matches};

const RUNS: &str = "-exec -execdir -ok -okdir";
pub(super) const WRITES: &str = "-fls -fprint -fprint0 -fprintf";

/// Names that most `.git` folders hold.
const IN_GIT: &str = "HEAD index main master objects pack-0.idx pack-0.pack packed-refs refs";

/// Paths that stand for what `find` would find.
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
    let enters_git = enters_git(tests);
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

/// Whether `tests` would find git's own files in a `.git` folder.
fn enters_git(tests: &[String]) -> bool {
    let is_negated = |at: usize| at > 0 && among(&tests[at - 1], "! -not");
    // Without the `-o`, what is pruned is still found.
    let is_pruned = |at: usize| tests[at..].windows(2).any(|pair| pair == ["-prune", "-o"]);
    let mut names = Vec::new();
    for (at, pair) in tests.windows(2).enumerate() {
        let (test, value) = (pair[0].as_str(), pair[1].as_str());
        let names_git = value.contains(".git") || among(value, r".* .?* */.* */\.* ./.* */.*/*");
        let keeps_out = match test {
            "-maxdepth" => among(value, "0 1"),
            "-type" | "-xtype" => !value.contains(['d', 'f']),
            "-name" | "-iname" => {
                names.extend((!is_negated(at) && !is_pruned(at)).then_some(value));
                names_git && is_pruned(at)
            }
            "-path" | "-ipath" | "-wholename" | "-regex" | "-iregex" => {
                names_git == (is_negated(at) || is_pruned(at))
            }
            _ => false,
        };
        if keeps_out {
            return false;
        }
    }
    names.is_empty() || names.iter().any(|name| IN_GIT.split(' ').any(|own| matches(name, own)))
}

/// The commands that `find` would run.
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
