//! Applies edits to a text, and leaves every line that they do not change byte for byte.

use std::ops::Range;

use muleteer_core::{REDACTED, Secrets};

use super::locate::{Match, locate, nearest};
use crate::lines::{Origin, origins};
use crate::tool::Result;

/// One replacement, with `\n` for every line break.
pub(super) struct Edit {
    pub(super) old: String,
    pub(super) new: String,
    everywhere: bool,
}

pub(super) struct Edited {
    pub(super) text: String,
    pub(super) places: usize,
    /// Some old text was not quoted exactly.
    pub(super) is_inexact: bool,
}

struct Replacement {
    range: Range<usize>,
    text: String,
    /// The number of the edit that this comes from, counted from 1.
    edit: usize,
}

impl Edit {
    pub(super) fn new(old: &str, new: &str, everywhere: bool) -> Self {
        let unify = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self { old: unify(old), new: unify(new), everywhere }
    }

    fn places(&self, text: &str, secrets: &Secrets) -> Result<(Vec<Match>, bool)> {
        if self.old.is_empty() {
            let whole = Match { range: 0..0, indentation: Default::default() };
            let advice = "oldText is empty. Quote the text to replace, or use write to replace the whole file.";
            return if text.is_empty() { Ok((vec![whole], false)) } else { Err(advice.to_owned()) };
        }
        let (mut found, is_inexact) = locate(text, &self.old);
        if found.is_empty() && self.old.contains(REDACTED) && secrets.are_in(text) {
            return Err(format!(
                "{REDACTED} stands for a key that you cannot see. Quote only the text around it."
            ));
        }
        if found.is_empty() {
            // Redacted first, because long lines are cut.
            return Err(match nearest(&secrets.redact(text.to_owned()), &self.old) {
                Some(lines) => format!(
                    "oldText was not found. Quote the file exactly. The nearest text is:{lines}"
                ),
                None => {
                    "oldText was not found, nor anything like it. Read the file again and quote it."
                        .to_owned()
                }
            });
        }
        if found.len() > 1 && !self.everywhere {
            let line_of =
                |found: &Match| (text[..found.range.start].matches('\n').count() + 1).to_string();
            let lines = found.iter().take(10).map(line_of).collect::<Vec<_>>().join(", ");
            let (count, more) = (found.len(), if found.len() > 10 { " and more" } else { "" });
            return Err(format!(
                "oldText occurs {count} times, at lines {lines}{more}. Quote more of the text around one, or set replaceAll."
            ));
        }
        found.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        Ok((found, is_inexact))
    }

    /// The new text as it should stand at `found`.
    fn replacement(&self, text: &str, found: &Match) -> String {
        let Range { start, end } = found.range;
        let (old, new): (Vec<_>, Vec<_>) =
            (self.old.split('\n').collect(), self.new.split('\n').collect());
        let mut actual: Vec<(&str, &str)> =
            text[start..end].split_inclusive('\n').map(split_ending).collect();
        let last_ending = ending_at(text, end);
        actual.resize(old.len(), ("", ""));

        let mut replacement = String::new();
        for (index, (line, origin)) in new.iter().zip(origins(&old, &new)).enumerate() {
            let (body, ending) = actual[origin.index()];
            let indented = found.indentation.apply(line);
            replacement += &match origin {
                Origin::Kept(_) => body.to_owned(),
                Origin::Changed(quoted) => revised(body, old[quoted], line, &indented),
                Origin::Added(_) => indented,
            };
            if index + 1 < new.len() {
                replacement.push_str(if ending.is_empty() { last_ending } else { ending });
            }
        }
        replacement
    }
}

/// Applies `edits`: each to the result of the last if `sequential`, or else all to the original.
pub(super) fn apply(
    text: &str,
    edits: &[Edit],
    sequential: bool,
    secrets: &Secrets,
) -> Result<Edited> {
    let mut edited = Edited { text: text.to_owned(), places: 0, is_inexact: false };
    let mut replacements = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let (found, is_inexact) =
            edit.places(&edited.text, secrets).map_err(|reason| match edits.len() {
                1 => reason,
                count => format!("Edit {number} of {count}: {reason}"),
            })?;
        edited.places += found.len();
        edited.is_inexact |= is_inexact;
        for found in found {
            replacements.push(Replacement {
                text: edit.replacement(&edited.text, &found),
                range: found.range,
                edit: number,
            });
        }
        if sequential || number == edits.len() {
            edited.text = replace_all(&edited.text, std::mem::take(&mut replacements))?;
        }
    }
    Ok(edited)
}

fn replace_all(text: &str, mut replacements: Vec<Replacement>) -> Result<String> {
    replacements.sort_by_key(|replacement| replacement.range.start);
    if let Some([a, b]) = replacements.array_windows().find(|[a, b]| b.range.start < a.range.end) {
        return Err(format!("Edits {} and {} overlap. Merge them into one.", a.edit, b.edit));
    }
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for replacement in replacements {
        result.extend([&text[done..replacement.range.start], &replacement.text]);
        done = replacement.range.end;
    }
    Ok(result + &text[done..])
}

/// The line `new`, with the whitespace and quotes of the `actual` line wherever it repeats the `quoted` one.
fn revised(actual: &str, quoted: &str, new: &str, indented: &str) -> String {
    let [actual, quoted, new, fallback] = [actual, quoted, new, indented].map(split_margins);
    let [real, old, words] = [actual, quoted, new].map(|line| Vec::from_iter(line[1].chars()));
    if actual == quoted || old.is_empty() || words.is_empty() || real.len() != old.len() {
        return indented.to_owned();
    }
    let margin =
        |side: usize| if new[side] == quoted[side] { actual[side] } else { fallback[side] };
    let words = words.iter().zip(origins(&old, &words)).map(|(&given, origin)| match origin {
        Origin::Kept(index) => real[index],
        Origin::Changed(_) | Origin::Added(_) => given,
    });
    [margin(0), &String::from_iter(words), margin(2)].concat()
}

/// The whitespace that starts `line`, its words, and the whitespace that ends it.
fn split_margins(line: &str) -> [&str; 3] {
    let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
    let (words, end) = rest.split_at(rest.trim_end().len());
    [indent, words, end]
}

fn split_ending(line: &str) -> (&str, &str) {
    line.split_at(line.lines().next().map_or(0, str::len))
}

/// How the line at `offset` ends, or the one before if it is the last.
fn ending_at(text: &str, offset: usize) -> &'static str {
    let newline = text[offset..].find('\n').map(|at| offset + at).or_else(|| text.rfind('\n'));
    if newline.is_some_and(|newline| text[..newline].ends_with('\r')) { "\r\n" } else { "\n" }
}
