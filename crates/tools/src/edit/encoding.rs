//! Turns a file into text, and back into the same bytes.

use muleteer_core::text;

use crate::job::Result;

const MARK: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8 {
        mark: &'static str,
    },
    Utf16 {
        unit: fn(u16) -> [u8; 2],
    },
    /// Some code page. Each byte stands as one character, and only ASCII can be trusted.
    Unknown,
}

impl Encoding {
    pub(super) fn decode(bytes: Vec<u8>) -> Result<(Self, String)> {
        let known = match bytes[..] {
            [0xFF, 0xFE, ..] => Self::Utf16 { unit: u16::to_le_bytes },
            [0xFE, 0xFF, ..] => Self::Utf16 { unit: u16::to_be_bytes },
            _ => Self::Utf8 { mark: if bytes.starts_with(MARK.as_bytes()) { MARK } else { "" } },
        };
        let (encoding, text) = match text::decode(&bytes) {
            Ok(text) => (known, text),
            Err(_) => (Self::Unknown, bytes.into_iter().map(char::from).collect()),
        };
        if text.contains('\0') {
            return Err("It is a binary file. Change it with a command.".to_owned());
        }
        Ok((encoding, text))
    }

    /// Refuses text that this encoding may not be able to hold.
    pub(super) fn admit(self, text: &str) -> Result<()> {
        if matches!(self, Self::Unknown) && !text.is_ascii() {
            return Err("It is not UTF-8, so only ASCII can be put in it. Edit around the other characters, \
                        or convert the file with iconv first."
                .to_owned());
        }
        Ok(())
    }

    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 { mark } => [mark, text].concat().into_bytes(),
            Self::Utf16 { unit } => {
                MARK.encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect()
            }
            Self::Unknown => text.chars().map(|character| character as u8).collect(),
        }
    }
}
