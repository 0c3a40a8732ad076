//! The `.env` format, as far as shells and the dotenv libraries agree on it.

use std::ops::Range;

const MARK: &[u8] = b"\xEF\xBB\xBF";

/// Bytes, so that what an edit does not touch stays as it was, in whatever encoding.
pub(super) struct EnvFile(Vec<u8>);

struct Entry<'a> {
    key: &'a [u8],
    /// With its quotes, and without a comment after it.
    value: Range<usize>,
}

impl EnvFile {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.entries().any(|entry| entry.key == key.as_bytes())
    }

    /// Sets `key`, unless the file would then read differently in any other way.
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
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
        let ours = self.entries().filter(|entry| entry.key == key.as_bytes());
        let places: Vec<_> = ours.map(|entry| entry.value).collect();
        if places.is_empty() {
            let newline = self.last_line_end();
            let is_open = self.0 != MARK && self.0.last().is_some_and(|&byte| is_in_line(byte));
            let start = if is_open { newline } else { "" };
            self.0.extend(format!("{start}{key}={value}{newline}").bytes());
        }
        for place in places.into_iter().rev() {
            self.0.splice(place, value.bytes());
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
        self.entries().map(|entry| (entry.key, &self.0[entry.value]))
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut next = if self.0.starts_with(MARK) { MARK.len() } else { 0 };
        let lines = std::iter::from_fn(move || {
            let start = Some(next).filter(|&start| start < self.0.len())?;
            let entry = self.entry_at(start);
            let last = entry.as_ref().map_or(start, |entry| entry.value.end);
            next = self.skip(last, is_in_line) + 1;
            Some(entry)
        });
        lines.flatten()
    }

    fn entry_at(&self, line: usize) -> Option<Entry<'_>> {
        let mut start = self.skip(line, is_blank);
        if self.0[start..].starts_with(b"export ") {
            start = self.skip(start + "export".len(), is_blank);
        }
        let end = self.skip(start, is_in_key);
        let equals = self.skip(end, is_blank);
        (end > start && self.0.get(equals) == Some(&b'='))
            .then(|| Entry { key: &self.0[start..end], value: self.value_at(equals + 1) })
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
        let mut at = start + 1;
        while *self.0.get(at)? != quote {
            at += if self.0[at] == b'\\' && quote == b'"' { 2 } else { 1 };
        }
        // Otherwise this quote opens a later line's value, and all between would be lost.
        let ends_line =
            matches!(self.0.get(self.skip(at + 1, is_blank)), None | Some(b'\r' | b'\n' | b'#'));
        ends_line.then_some(at)
    }

    fn skip(&self, from: usize, over: impl Fn(u8) -> bool) -> usize {
        from + self.0[from..].iter().take_while(|&&byte| over(byte)).count()
    }
}

pub(super) fn is_key(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.bytes().all(is_in_key)
}

/// `value`, written so that every reader takes it literally.
pub(super) fn quoted(value: &str) -> Result<String, &'static str> {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/@+=%".contains(c)) {
        Ok(value.to_owned())
    } else if value.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
        Err("holds a control character")
    } else if !value.contains('\'') {
        Ok(format!("'{value}'"))
    } else if !value.contains(['"', '\\', '$', '`']) {
        Ok(format!("\"{value}\""))
    } else {
        Err("holds ' together with \", \\, $ or `, which readers of .env files take differently")
    }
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
        let mut file = EnvFile::new(text.into());
        file.set("A", value).unwrap();
        String::from_utf8(file.0).unwrap()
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
        let mut file = EnvFile::new(b"# caf\xE9\nA=1\n".into());
        assert!(file.set("A", "'é'").unwrap_err().contains("not UTF-8"));
        file.set("A", "2").unwrap();
        assert_eq!(file.bytes(), b"# caf\xE9\nA=2\n");
    }

    #[test]
    fn an_open_quote_may_not_swallow_the_new_value() {
        let before = "B=\"open\nA=\"1\"\nC=2\"\n";
        let mut file = EnvFile::new(before.into());
        assert_eq!(file.set("A", "new"), Err("has a quote that never closes"));
        assert_eq!(file.bytes(), before.as_bytes());
    }

    #[test]
    fn fuzzed_files_take_a_value_and_keep_their_other_keys() {
        let samples = ["\u{feff}export A = \"x\\\"\ny\" # c\r\nB='2'\nC=`3`", "B=é #\nA=\n"];
        muleteer_sim::fuzz(&samples, |bytes| {
            let mut file = EnvFile::new(bytes.to_vec());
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
            let Ok(value) = quoted(&value) else { return Ok(()) };
            let once = with_a_set("A=1\nB='2'\n", &value);
            prop_assert!(!EnvFile::new(once.clone().into()).has("C"));
            prop_assert_eq!(with_a_set(&once, "1"), "A=1\nB='2'\n");
        }
    }
}
