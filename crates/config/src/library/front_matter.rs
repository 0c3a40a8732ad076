//! The block between `---` lines at the top of an agent's or a skill's file.
//!
//! Front matter looks like YAML, but real files often are not: a description has colons, or runs over
//! several lines with no indent. So each key is read on its own, and no line can spoil another.

use std::fs::File;
use std::path::Path;

use muleteer_core::text;

#[derive(Default)]
pub(super) struct FrontMatter {
    /// Each key, with the rest of its line and the lines under it.
    fields: Vec<(String, Vec<String>)>,
}

impl FrontMatter {
    /// The front matter of a file, and what follows it.
    pub(super) fn read(path: &Path) -> Option<(Self, String)> {
        let bytes = File::open(path).and_then(text::bounded).ok()?;
        // A prompt with one accent in a legacy encoding is still a usable prompt.
        let text =
            text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
        Some(Self::split(&text))
    }

    fn split(text: &str) -> (Self, String) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<&str> = text.trim_start().lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let end = lines.iter().skip(1).position(is_fence).map(|index| index + 1);
        match end.filter(|_| is_fence(&lines[0])) {
            Some(end) => {
                (Self::parse(&lines[1..end]), lines[end + 1..].join("\n").trim().to_owned())
            }
            None => (Self::default(), text.trim().to_owned()),
        }
    }

    fn parse(lines: &[&str]) -> Self {
        let lines = lines
            .iter()
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let margin =
            lines.clone().map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min();
        let mut fields: Vec<(String, Vec<String>)> = Vec::new();
        for line in lines.map(|line| &line[margin.unwrap_or(0)..]) {
            let field = line.split_once(':').map(|(key, value)| (unquote(key.trim_end()), value));
            match (field.filter(|(key, _)| is_key(key)), fields.last_mut()) {
                (Some((key, value)), _) => {
                    fields.push((normalize_key(key), vec![without_comment(value).to_owned()]))
                }
                (None, Some((_, value))) => value.push(without_comment(line).to_owned()),
                (None, None) => {}
            }
        }
        Self { fields }
    }

    /// The lines of a value, if it has any.
    fn lines(&self, key: &str) -> Option<Vec<&str>> {
        let key = normalize_key(key);
        let (_, lines) = self.fields.iter().find(|(name, _)| *name == key)?;
        let is_empty_or_marker =
            |line: &&str| matches!(*line, "" | "~" | "null") || line.starts_with(['|', '>']);
        let lines: Vec<&str> =
            lines.iter().map(String::as_str).skip_while(is_empty_or_marker).collect();
        (!lines.is_empty()).then_some(lines)
    }

    /// A value of one line.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        Some(unquote(self.lines(key)?.first()?).to_owned()).filter(|text| !text.is_empty())
    }

    /// A value of any number of lines, joined by spaces.
    pub(super) fn paragraph(&self, key: &str) -> Option<String> {
        Some(unquote(&self.lines(key)?.join(" ")).to_owned())
    }

    /// Names in brackets, under dashes, or separated by spaces or commas. `Bash(git:*, x)` is one name.
    pub(super) fn list(&self, key: &str) -> Option<Vec<String>> {
        let lines: Vec<&str> =
            self.lines(key)?.iter().map(|line| line.strip_prefix('-').unwrap_or(line)).collect();
        let mut depth = 0_usize;
        let is_separator = |character: char| {
            match character {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0
                && (character.is_whitespace() || matches!(character, ',' | '[' | ']' | '"' | '\''))
        };
        Some(
            lines
                .join(" ")
                .split(is_separator)
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect(),
        )
    }
}

fn is_key(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
}

/// `maxTurns`, `max-turns` and `max_turns` are one key.
fn normalize_key(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

fn unquote(text: &str) -> &str {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

fn without_comment(line: &str) -> &str {
    let (mut in_double, mut in_single) = (false, false);
    let comment = line.char_indices().find(|&(at, character)| {
        in_double ^= character == '"';
        in_single ^= character == '\'';
        character == '#' && !in_double && !in_single && line[..at].ends_with([' ', '\t'])
    });
    comment.map_or(line, |(at, _)| &line[..at]).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(text: &str) -> impl PartialEq + std::fmt::Debug + use<> {
        let (front, body) = FrontMatter::split(text);
        (front.text("name"), front.paragraph("description"), front.list("tools"), body)
    }

    #[test]
    fn fuzzed_files_read_the_same_with_any_line_ending() {
        let samples = [
            "---\nname: 'é' # why\ndescription: >\n  one: two\n  three\ntools: [Read, Bash(git:*, x)]\n---\nBody",
            "\n ---\n\t\"name\": a\n\ttools:\n\t  - Read\n\t  - \"Grep\"\n---\n",
        ];
        muleteer_sim::fuzz(&samples, |bytes| {
            let text = String::from_utf8_lossy(bytes).replace('\r', "");
            assert_eq!(reading(&text), reading(&text.replace('\n', "\r\n")));
        });
    }

    #[test]
    fn a_line_of_a_million_marks_is_read_in_one_pass() {
        let line = format!("'{}", " #".repeat(1_000_000));
        assert_eq!(without_comment(&line), line);
    }
}
