//! Gives new content the format of the file that it replaces.
//!
//! A model sees no line end, byte-order mark or legacy byte, so it cannot write them back itself.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::encoding::{Encoding, MARK};
use crate::lines::{Origin, origins};
use crate::tool::Result;

/// `content` in the encoding of the `old` file, with its line ends. Unchanged lines keep every byte.
pub(super) fn in_format_of(old: &[u8], content: &str) -> Result<Vec<u8>> {
    let (encoding, old) = match Encoding::decode(old) {
        Ok(decoded) => decoded,
        // Such as UTF-32, or UTF-16 with no mark.
        Err(binary) if share_a_word(&String::from_utf8_lossy(old).replace('\0', ""), content) => {
            return Err(binary);
        }
        Err(_) => return Ok(content.into()),
    };
    let content = content.strip_prefix(MARK).filter(|_| encoding.is_marked).unwrap_or(content);
    if content.is_empty() && !old.is_empty() {
        return Ok(Vec::new());
    }
    // How a file ends says nothing about an unrelated text that takes its place.
    let is_revision = share_a_word(&old, content);
    let text = if is_revision && old.contains('\r') && !old.contains('\n') {
        let unified = |text: &str| text.replace("\r\n", "\n").replace('\r', "\n");
        merged(encoding, &unified(&old), &unified(content), true)?.replace('\n', "\r")
    } else {
        merged(encoding, &old, content, is_revision)?
    };
    Ok(encoding.encode(&text))
}

fn merged(encoding: Encoding, old: &str, new: &str, keeps_last_end: bool) -> Result<String> {
    if old.is_empty() {
        return Ok(new.to_owned());
    }
    // A model writes CRLF only on purpose.
    let converts = new.contains("\r\n") && !old.contains("\r\n");
    let (old, new) = (lines(old), lines(new));
    let shown: Vec<Cow<str>> = old.iter().map(|line| encoding.shown(line.body)).collect();
    let given: Vec<Cow<str>> = new.iter().map(|line| line.body.into()).collect();
    let usual_end = old.iter().map(|line| line.end).rfind(|end| end.ends_with('\n'));
    let last_end = old.last().map(|line| line.end).filter(|_| keeps_last_end);

    let mut text = String::new();
    for (number, (line, origin)) in (1..).zip(new.iter().zip(origins(&shown, &given))) {
        let before = &old[origin.index()];
        text += match origin {
            Origin::Kept(_) => before.body,
            Origin::Changed(_) | Origin::Added(_) => {
                encoding.require_encodable(line.body).map(|()| line.body)?
            }
        };
        let ending = last_end.filter(|_| number == new.len()).unwrap_or(line.end);
        text += match before.end {
            _ if !ending.ends_with('\n') => ending,
            _ if converts => "\r\n",
            end if end.ends_with('\n') => end,
            _ => usual_end.unwrap_or(ending),
        };
    }
    Ok(text)
}

struct Line<'a> {
    body: &'a str,
    /// The last line may have none.
    end: &'a str,
}

fn lines(text: &str) -> Vec<Line<'_>> {
    let split = text.split_inclusive('\n').map(|line| {
        let (body, end) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
        Line { body, end }
    });
    split.collect()
}

fn share_a_word(old: &str, new: &str) -> bool {
    let parts = |character: char| !character.is_alphanumeric();
    let words: HashSet<&str> = new.split(parts).filter(|word| !word.is_empty()).collect();
    old.split(parts).any(|word| words.contains(word))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_format_of_the_old_file_is_kept() {
        let cases: [(&[u8], &str, &[u8]); 15] = [
            (b"a\r\nb\r\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\n"),
            (b"a\r\nb\nc\r\n", "a\nx\nc\n", b"a\r\nx\nc\r\n"),
            (b"a\rb\r", "a\nx\n", b"a\rx\r"),
            (b"a\r\r\nb\r\r\n", "a\r\nx\n", b"a\r\r\nx\r\r\n"),
            (b"a\r\nb", "a\nb\nc\n", b"a\r\nb\r\nc"),
            (b"a b\n", "a c", b"a c\n"),
            (b"\xEF\xBB\xBFa\n", "b\n", b"\xEF\xBB\xBFb\n"),
            (b"\xEF\xBB\xBFa\n", "\u{feff}b\n", b"\xEF\xBB\xBFb\n"),
            (b"\xFF\xFEa\0\r\0\n\0", "é\n", b"\xFF\xFE\xE9\0\r\0\n\0"),
            (b"caf\xE9\r\na\r\n", "caf\u{fffd}\nb\n", b"caf\xE9\r\nb\r\n"),
            (b"\xEF\xBB\xBF\xC3\xA9 \xE9\na\n", "é \u{fffd}\n", b"\xEF\xBB\xBF\xC3\xA9 \xE9\n"),
            (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
            (b"old\n", "new", b"new"),
            (b"\x89PNG\0", "text\n", b"text\n"),
            (b"\xEF\xBB\xBFa\r\n", "", b""),
        ];
        for (old, content, expected) in cases {
            let written = in_format_of(old, content).unwrap();
            assert_eq!(written.escape_ascii().to_string(), expected.escape_ascii().to_string());
        }
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        for content in ["caf\u{fffd} two\n", "café one\n"] {
            assert!(in_format_of(b"caf\xE9 one\n", content).unwrap_err().contains("not UTF-8"));
        }
        assert!(in_format_of(b"a\0 \0b\0", "a c").unwrap_err().contains("binary"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn one_word_is_all_that_changes(before in "\u{feff}?([ab é]|\n|\r\n){0,12}", after in "([ab é]|\n|\r\n){0,12}", ends_a_line: bool) {
            let file = |word| format!("{before}x {word}{after}");
            let mut content = file("new").replace(['\r', '\u{feff}'], "");
            if ends_a_line && !content.ends_with('\n') {
                content.push('\n');
            }
            prop_assert_eq!(in_format_of(file("old").as_bytes(), &content), Ok(file("new").into_bytes()));
        }
    }
}
