//! The `.env` format, as far as shells and the dotenv libraries agree on it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use muleteer_core::{Fault, FaultKind, Location, text};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// A `.env` file. It is kept as bytes, so that an edit leaves the rest as it was, in any encoding.
pub struct DotEnv(Vec<u8>);

/// A variable's value, and the line that assigns it.
#[derive(Debug, PartialEq, Eq)]
pub struct Assignment {
    pub value: String,
    line: usize,
}

impl Assignment {
    /// The assignment's place in `file`, without its text, which may hold a key.
    pub fn location(&self, file: &Path) -> Location {
        Location { file: file.to_owned(), line: self.line, column: 1, excerpt: None }
    }
}

/// Where one assignment is in the file.
struct Span<'a> {
    key: &'a [u8],
    /// Includes the value's quotes, and excludes a comment after it.
    value: Range<usize>,
}

impl DotEnv {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn is_key(text: &str) -> bool {
        text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && text.bytes().all(is_in_key)
    }

    /// Spells `value` so that every reader of `.env` files takes it literally.
    pub fn quote(value: &str) -> Result<String, &'static str> {
        if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/@+=%".contains(c)) {
            Ok(value.to_owned())
        } else if value.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
            Err("holds a control character")
        } else if !value.contains('\'') {
            Ok(format!("'{value}'"))
        } else if !value.contains(['"', '\\', '$', '`']) {
            Ok(format!("\"{value}\""))
        } else {
            Err(
                "holds ' together with \", \\, $ or `, which readers of .env files take differently",
            )
        }
    }

    /// The variables of `file` by name, where the last assignment wins. A missing file has none.
    ///
    /// No fault quotes the file, since it may hold a key.
    pub fn read_variables(file: &Path) -> Result<BTreeMap<String, Assignment>, Fault> {
        let bytes = match File::open(file).and_then(text::bounded) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| {
                Fault::new(FaultKind::Settings, format!("cannot read {}: {error}", file.display()))
            })?,
        };
        // A comment in a legacy encoding is no reason to refuse the file.
        let text = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(variables(&text))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn has(&self, key: &str) -> bool {
        self.spans().any(|span| span.key == key.as_bytes())
    }

    /// Sets `key`, unless the file would then read differently in any other way.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        if !value.is_ascii() && str::from_utf8(&self.0).is_err() {
            return Err("is not UTF-8, so only ASCII can be put in it");
        }
        let ours = (key.as_bytes(), value.as_bytes());
        let mut wanted =
            Vec::from_iter(self.pairs().map(|pair| if pair.0 == ours.0 { ours } else { pair }));
        wanted.extend((!self.has(key)).then_some(ours));
        let mut edited = Self(self.0.clone());
        edited.write(key, value);
        if !edited.pairs().eq(wanted) {
            return Err("has a quote that never closes");
        }
        *self = edited;
        Ok(())
    }

    /// Replaces every value of `key`, since readers differ on which of several counts.
    fn write(&mut self, key: &str, value: &str) {
        let ours = self.spans().filter(|span| span.key == key.as_bytes());
        let places: Vec<_> = ours.map(|span| span.value).collect();
        if places.is_empty() {
            let newline = self.last_line_end();
            let is_open = self.0 != BOM && self.0.last().is_some_and(|&byte| is_in_line(byte));
            let start = if is_open { newline } else { "" };
            self.0.extend(format!("{start}{key}={value}{newline}").bytes());
        }
        for place in places.into_iter().rev() {
            self.0.splice(place, value.bytes());
        }
    }

    /// The bytes of `value` without its single or double quotes. Escapes are left as they are.
    fn unquoted(&self, value: Range<usize>) -> &[u8] {
        let closed = self.closing_quote(value.start).map(|quote| quote + 1);
        match &self.0[value.start..closed.unwrap_or(value.end)] {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            _ => &self.0[value],
        }
    }

    fn last_line_end(&self) -> &'static str {
        match self.0.iter().rposition(|&byte| !is_in_line(byte)).map(|end| &self.0[..=end]) {
            Some([.., b'\r', b'\n']) => "\r\n",
            Some([.., b'\r']) => "\r",
            _ => "\n",
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.spans().map(|span| (span.key, &self.0[span.value]))
    }

    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        let mut next = if self.0.starts_with(BOM) { BOM.len() } else { 0 };
        let lines = std::iter::from_fn(move || {
            let start = Some(next).filter(|&start| start < self.0.len())?;
            let span = self.span_at(start);
            let last = span.as_ref().map_or(start, |span| span.value.end);
            next = self.skip(last, is_in_line) + 1;
            Some(span)
        });
        lines.flatten()
    }

    fn span_at(&self, line: usize) -> Option<Span<'_>> {
        let mut start = self.skip(line, is_blank);
        if self.0[start..].starts_with(b"export ") || self.0[start..].starts_with(b"export\t") {
            start = self.skip(start + "export".len(), is_blank);
        }
        let end = self.skip(start, is_in_key);
        let equals = self.skip(end, is_blank);
        (end > start && self.0.get(equals) == Some(&b'='))
            .then(|| Span { key: &self.0[start..end], value: self.value_at(equals + 1) })
    }

    fn value_at(&self, after_equals: usize) -> Range<usize> {
        let start = self.skip(after_equals, is_blank);
        let rest = self.closing_quote(start).map_or(after_equals, |quote| quote + 1);
        let line = &self.0[rest..self.skip(rest, is_in_line)];
        let comment = line.windows(2).position(|pair| is_blank(pair[0]) && pair[1] == b'#');
        let end = rest + line[..comment.unwrap_or(line.len())].trim_ascii_end().len();
        start.min(end)..end
    }

    /// A quoted value may run over several lines. One that never closes is taken as unquoted.
    fn closing_quote(&self, start: usize) -> Option<usize> {
        let quote = *self.0.get(start).filter(|byte| b"\"'`".contains(byte))?;
        let ends_value = |&at: &usize| {
            matches!(self.0.get(self.skip(at + 1, is_blank)), None | Some(b'\r' | b'\n' | b'#'))
        };
        let mut next = start + 1;
        while let Some(&byte) = self.0.get(next).filter(|&&byte| byte != quote) {
            next += if byte == b'\\' && quote == b'"' { 2 } else { 1 };
        }
        // A quote that ends no value is inside this one, as in `'it's'`, or opens a later line's.
        let on_first_line =
            (start + 1..self.skip(start, is_in_line)).filter(|&at| self.0[at] == quote);
        (next < self.0.len()).then_some(next).into_iter().chain(on_first_line).find(ends_value)
    }

    fn skip(&self, from: usize, over: impl Fn(u8) -> bool) -> usize {
        from + self.0[from..].iter().take_while(|&&byte| over(byte)).count()
    }
}

/// Reads each line alone, so that a stray quote cannot hide the settings below it.
fn variables(text: &str) -> BTreeMap<String, Assignment> {
    let owned = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let assignment = |(line, text): (usize, &str)| {
        let file = DotEnv(text.into());
        // Libraries allow `.` and `-` in a key, but the name of a variable has neither.
        let span = file.spans().find(|span| !span.key.iter().any(|byte| b".-".contains(byte)))?;
        Some((owned(span.key), Assignment { value: owned(file.unquoted(span.value)), line }))
    };
    (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])).filter_map(assignment).collect()
}

fn is_in_line(byte: u8) -> bool {
    !matches!(byte, b'\r' | b'\n')
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_in_key(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn with_a_set(text: &str, value: &str) -> String {
        let mut file = DotEnv::new(text.into());
        file.set("A", value).unwrap();
        String::from_utf8(file.0).unwrap()
    }

    #[test]
    fn comments_and_quotes_are_no_part_of_a_value() {
        for (line, value) in [
            ("A=.      # where it runs", Some(".")),
            ("  export A = b c \r", Some("b c")),
            ("A=\"b # c\" # it's \"d\"", Some("b # c")),
            ("A=\"b\"#c", Some("b")),
            ("A='it's'", Some("it's")),
            ("A='it's #1' # why", Some("it's #1")),
            ("A=\"C:\\b\\\"", Some("C:\\b\\")),
            ("export\tA=b", Some("b")),
            ("A='b=c'", Some("b=c")),
            ("A=#group", Some("#group")),
            ("A= # nothing", Some("")),
            ("A=\"open", Some("\"open")),
            ("# A=b", None),
            ("A.B=c", None),
            ("words", None),
        ] {
            let expected =
                value.map(|value| ("A".into(), Assignment { value: value.into(), line: 1 }));
            assert_eq!(variables(line), BTreeMap::from_iter(expected), "{line}");
        }
    }

    #[test]
    fn a_stray_quote_hides_no_later_variable() {
        assert_eq!(variables("NOTE=\"open\nA=b\nSIZE=5\"")["A"].value, "b");
    }

    #[test]
    fn any_line_ending_ends_a_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "A=1\rB=2\r\nC=3\n").unwrap();
        let found = DotEnv::read_variables(file.path()).unwrap();
        let found: Vec<_> = found.values().map(|it| (it.value.as_str(), it.line)).collect();
        assert_eq!(found, [("1", 1), ("2", 2), ("3", 3)]);
    }

    #[test]
    fn fuzzed_lines_read_the_same_with_space_around_them() {
        muleteer_sim::fuzz(&["export A = \"b # é\" # c", "A_1='b'", "A=b #c"], |bytes| {
            let line = String::from_utf8_lossy(bytes);
            let line = line.trim_start_matches('\u{feff}');
            assert_eq!(variables(line), variables(&format!("\t{line} \r")));
        });
    }

    #[test]
    fn only_the_value_changes() {
        for (before, after) in [
            ("", "A=new\n"),
            ("B=1", "B=1\nA=new\n"),
            ("# A=1\r\nAB=2\r\n", "# A=1\r\nAB=2\r\nA=new\r\n"),
            ("\u{feff}A=old\r\nB=2", "\u{feff}A=new\r\nB=2"),
            (" export A = old # why\nA=x#y", " export A = new # why\nA=new"),
            ("A=old\rB=2\r", "A=new\rB=2\r"),
            ("B=1\r\nC=2\n", "B=1\r\nC=2\nA=new\n"),
            ("A= # to do\n", "A=new # to do\n"),
            ("A=\"one\n\\\"two # 2\" # why\nB=2\n", "A=new # why\nB=2\n"),
            ("B='one\nA=inside\n'\n", "B='one\nA=inside\n'\nA=new\n"),
            ("A=\"open\nB=\"2\"\n", "A=new\nB=\"2\"\n"),
        ] {
            assert_eq!(with_a_set(before, "new"), after);
        }
    }

    #[test]
    fn a_file_in_a_legacy_encoding_takes_only_ascii() {
        let mut file = DotEnv::new(b"# caf\xE9\nA=1\n".into());
        assert!(file.set("A", "'é'").unwrap_err().contains("not UTF-8"));
        file.set("A", "2").unwrap();
        assert_eq!(file.bytes(), b"# caf\xE9\nA=2\n");
    }

    #[test]
    fn an_open_quote_may_not_swallow_the_new_value() {
        let before = "B=\"open\nA=\"1\"\nC=2\"\n";
        let mut file = DotEnv::new(before.into());
        assert_eq!(file.set("A", "new"), Err("has a quote that never closes"));
        assert_eq!(file.bytes(), before.as_bytes());
    }

    #[test]
    fn fuzzed_files_take_a_value_and_keep_their_other_keys() {
        let samples = ["\u{feff}export A = \"x\\\"\ny\" # c\r\nB='2'\nC=`3`", "B=é #\nA=\n"];
        muleteer_sim::fuzz(&samples, |bytes| {
            let mut file = DotEnv::new(bytes.to_vec());
            let others = ["B", "C"].map(|key| file.has(key));
            match file.set("A", "new") {
                Ok(()) => assert!(file.has("A")),
                Err(_) => {
                    assert!(file.0 == bytes && bytes.iter().any(|byte| b"\"'`".contains(byte)))
                }
            }
            assert_eq!(["B", "C"].map(|key| file.has(key)), others);
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_value_never_spills_into_another_key(value in "(C=|[a \n#'\"\\\\$é]){0,8}") {
            let Ok(value) = DotEnv::quote(&value) else { return Ok(()) };
            let once = with_a_set("A=1\nB='2'\n", &value);
            prop_assert!(!DotEnv::new(once.clone().into()).has("C"));
            prop_assert_eq!(with_a_set(&once, "1"), "A=1\nB='2'\n");
        }
    }
}
