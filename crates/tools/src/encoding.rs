//! Turns a file into text, and back into the same bytes.

use std::borrow::Cow;

use muleteer_core::text;

use crate::tool::Result;

pub(crate) const MARK: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    scheme: Scheme,
    /// The file starts with a byte-order mark, which is no part of its text.
    pub(crate) is_marked: bool,
}

#[derive(Clone, Copy)]
enum Scheme {
    Utf8,
    Utf16 {
        unit: fn(u16) -> [u8; 2],
    },
    /// Some code page. Each byte stands as one character, and only ASCII can be trusted.
    Unknown,
}

impl Encoding {
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, String)> {
        let unmarked = bytes.strip_prefix(MARK.as_bytes());
        let (scheme, text) = match (text::decode(bytes), bytes) {
            (Ok(text), [0xFF, 0xFE, ..]) => (Scheme::Utf16 { unit: u16::to_le_bytes }, text),
            (Ok(text), [0xFE, 0xFF, ..]) => (Scheme::Utf16 { unit: u16::to_be_bytes }, text),
            (Ok(text), _) => (Scheme::Utf8, text),
            (Err(_), _) => {
                (Scheme::Unknown, unmarked.unwrap_or(bytes).iter().map(|&it| it as char).collect())
            }
        };
        if text.contains('\0') {
            return Err("It is a binary file. Change it with a command.".to_owned());
        }
        let is_marked = unmarked.is_some() || matches!(scheme, Scheme::Utf16 { .. });
        Ok((Self { scheme, is_marked }, text))
    }

    /// Refuses text that this encoding may not be able to hold.
    pub(crate) fn require_encodable(self, text: &str) -> Result<()> {
        if matches!(self.scheme, Scheme::Unknown) && !text.is_ascii() {
            return Err(
                "It is not UTF-8, so only ASCII can be put in it. Use edit around the other \
                        characters, or convert the file with iconv first."
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// A piece of the decoded text, as `read` shows it.
    pub(crate) fn shown(self, text: &str) -> Cow<'_, str> {
        match self.scheme {
            Scheme::Unknown => String::from_utf8_lossy(&single_bytes(text)).into_owned().into(),
            Scheme::Utf8 | Scheme::Utf16 { .. } => text.into(),
        }
    }

    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        let mark = if self.is_marked { MARK } else { "" };
        match self.scheme {
            Scheme::Utf8 => [mark, text].concat().into_bytes(),
            Scheme::Utf16 { unit } => {
                mark.encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect()
            }
            Scheme::Unknown => [mark.as_bytes(), &single_bytes(text)].concat(),
        }
    }
}

fn single_bytes(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}
