//! Which files an English prompt asks to have written.
//!
//! A wrong guess fails the user's CI, so a file counts only where a verb of writing governs it.

const WRITING: &str = "add append change create edit fix generate implement modify output produce \
    put record refactor rewrite save store update write";
const READING: &str = "check compare consult explain follow inspect read review run see study \
    summarise summarize use";
/// A verb is one only where a clause may start, since "change" and "review" are nouns too.
const OPENERS: &str = "also and finally first must now or please should then to";
const NEGATIONS: &str = "don't never not";
/// A path after one of these words is a source, as in "write a summary of README.md".
const SOURCE_WORDS: &str = "about against describing for from like of on per using with";
/// A path after one of these words belongs to the verb again, as in "a summary of README.md to out.md".
const TARGET_WORDS: &str = "into to";

const PAUSES: [char; 3] = [',', ':', ';'];
const QUOTES: [char; 5] = ['`', '"', '\'', '(', ')'];

pub(super) fn files_asked_for(prompt: &str) -> impl Iterator<Item = &str> {
    prompt.lines().flat_map(|line| line.split(". ")).flat_map(in_sentence)
}

fn in_sentence(sentence: &str) -> Vec<&str> {
    let (mut files, mut writes, mut is_aside) = (Vec::new(), false, false);
    let (mut opens_clause, mut is_negated) = (true, false);
    for written in sentence.split_whitespace() {
        let word = written.trim_end_matches(PAUSES).trim_end_matches('.').trim_matches(QUOTES);
        let is_among = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(word));
        if opens_clause && (is_among(WRITING) || is_among(READING)) {
            (writes, is_aside) = (is_among(WRITING) && !is_negated, false);
        } else if is_among(SOURCE_WORDS) || is_among(TARGET_WORDS) {
            is_aside = is_among(SOURCE_WORDS);
        } else if writes && !is_aside && is_file_name(word) {
            files.push(word);
        }
        let is_bullet = opens_clause && !word.contains(char::is_alphabetic);
        let pauses = written.ends_with(PAUSES);
        opens_clause = pauses || is_bullet || is_among(OPENERS) || is_among(NEGATIONS);
        // "Do not edit, change or move" runs on, and "If it does not exist, create" does not.
        is_negated = is_among(NEGATIONS) || (is_negated && (!pauses || is_among(WRITING)));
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
            ("Do not edit, fix or change Cargo.toml", ""),
            ("Review the change in README.md", ""),
            ("- Write the results of the run to review.md", "review.md"),
            ("If it does not exist, create notes.md", "notes.md"),
        ] {
            assert_eq!(Vec::from_iter(files_asked_for(prompt)).join(" "), files, "{prompt}");
        }
    }
}
