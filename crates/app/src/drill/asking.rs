//! Which files an English prompt asks to have written.
//!
//! A wrong guess fails the user's CI, so a file counts only where a verb of writing governs it.

const WRITING: &str = "add append change create edit fix generate implement modify output produce \
    put record refactor rewrite save store update write";
const READING: &str = "check compare consult explain follow inspect read review run see study \
    summarise summarize use";
const NEGATIONS: &str = "don't never not";
/// What follows these is a source, as in "write a summary of README.md".
const ASIDES: &str = "about against describing for from like of on per using with";
/// These lead back to the verb, as in "a summary of README.md to out.md".
const TARGETS: &str = "into to";

const QUOTES: [char; 5] = ['`', '"', '\'', '(', ')'];

pub(super) fn files_asked_for(prompt: &str) -> impl Iterator<Item = &str> {
    prompt.lines().flat_map(|line| line.split(". ")).flat_map(in_sentence)
}

fn in_sentence(sentence: &str) -> Vec<&str> {
    let (mut files, mut writes, mut is_aside, mut is_negated) = (Vec::new(), false, false, false);
    for word in sentence.split_whitespace() {
        let word = word.trim_end_matches(['.', ',', ':', ';']).trim_matches(QUOTES);
        let is_among = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(word));
        if is_among(WRITING) || is_among(READING) {
            (writes, is_aside) = (is_among(WRITING) && !is_negated, false);
        } else if is_among(ASIDES) || is_among(TARGETS) {
            is_aside = is_among(ASIDES);
        } else if writes && !is_aside && is_file_name(word) {
            files.push(word);
        }
        is_negated |= is_among(NEGATIONS);
    }
    files
}

/// Neither `1.2`, nor `e.g`, nor an address, nor `user.address`.
fn is_file_name(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(stem, extension)| {
        (stem.len() > 1 || extension.len() > 1)
            && (1..=4).contains(&extension.len())
            && extension.starts_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_is_to_be_written_counts() {
        for (prompt, files) in [
            ("Write the plan to `plan.md`.", "plan.md"),
            ("Save your findings in report.md", "report.md"),
            ("Read a.md, then update src/b.rs and c.rs", "src/b.rs c.rs"),
            ("Write a summary of README.md to out.md", "out.md"),
            ("Read README.md and write a summary of it as your answer", ""),
            ("Fix the bug. See notes.md, e.g. for 1.2", ""),
            ("Do not edit or change Cargo.toml", ""),
        ] {
            assert_eq!(Vec::from_iter(files_asked_for(prompt)).join(" "), files, "{prompt}");
        }
    }
}
