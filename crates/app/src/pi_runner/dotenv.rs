//! The syntax of a `.env` file. No fault quotes it, since it may hold a key.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use muleteer_core::{Fault, FaultKind, Location, text};

/// A variable's value, and the line that gave it.
#[derive(Debug)]
pub(super) struct Assignment {
    pub(super) value: String,
    pub(super) line: usize,
}

/// The variables of `file`. A file that is gone has none.
pub(super) fn read(file: &Path) -> Result<BTreeMap<String, Assignment>, Fault> {
    let bytes = match File::open(file).and_then(text::bounded) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| {
            Fault::new(FaultKind::Settings, format!("cannot read {}: {error}", file.display()))
        })?,
    };
    // A comment in an old encoding is no reason to refuse the file.
    let text =
        text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    let text = text.replace("\r\n", "\n");
    let assignments = (1..).zip(text.split(['\n', '\r'])).filter_map(|(line, text)| {
        let (name, value) = assignment(text)?;
        Some((name.to_owned(), Assignment { value: value.to_owned(), line }))
    });
    Ok(assignments.collect())
}

pub(super) fn location(file: &Path, line: usize) -> Location {
    Location { file: file.to_owned(), line, column: 1, excerpt: None }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let exported = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t']));
    let (name, rest) = exported.unwrap_or(line).split_once('=')?;
    let name = name.trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| (name, value(rest)))
}

/// What is between quotes, or else before a `#` that follows a space.
fn value(rest: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| {
        let inner = rest.trim_start().strip_prefix(quote)?;
        let closes = |&end: &usize| {
            let after = inner[end + 1..].trim_start();
            after.is_empty() || after.starts_with('#')
        };
        inner.match_indices(quote).map(|(end, _)| end).find(closes).map(|end| &inner[..end])
    });
    let comment = rest.match_indices('#').find(|&(at, _)| rest[..at].ends_with([' ', '\t']));
    quoted.unwrap_or_else(|| rest[..comment.map_or(rest.len(), |(at, _)| at)].trim())
}

#[cfg(test)]
mod tests {
    use super::assignment;

    #[test]
    fn comments_and_quotes_are_no_part_of_a_value() {
        for (line, value) in [
            ("A=.      # where it runs", Some(".")),
            ("  export A = b c \r", Some("b c")),
            ("A=\"b # c\" # it's \"d\"", Some("b # c")),
            ("export\tA=b", Some("b")),
            ("A='b=c'", Some("b=c")),
            ("A=#group", Some("#group")),
            ("A= # nothing", Some("")),
            ("A=\"open", Some("\"open")),
            ("# A=b", None),
            ("words", None),
        ] {
            assert_eq!(assignment(line), value.map(|value| ("A", value)), "{line}");
        }
    }

    #[test]
    fn any_line_ending_ends_a_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "A=1\rB=2\r\nC=3\n").unwrap();
        let found = super::read(file.path()).unwrap();
        let found: Vec<_> = found.values().map(|it| (it.value.as_str(), it.line)).collect();
        assert_eq!(found, [("1", 1), ("2", 2), ("3", 3)]);
    }

    #[test]
    fn fuzzed_lines_read_the_same_with_space_around_them() {
        muleteer_sim::fuzz(&["export A = \"b # é\" # c", "A_1='b'", "A=b #c"], |bytes| {
            let line = String::from_utf8_lossy(bytes);
            assert_eq!(assignment(&line), assignment(&format!("\t{line} \r")));
        });
    }
}
