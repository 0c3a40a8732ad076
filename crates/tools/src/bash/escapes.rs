//! Takes terminal escape codes out of a command's output.
//!
//! A terminal's parser would also drop other control characters, and all that follows a code which
//! never ends. Here a code ends with its line at the latest, so that no failure is hidden.

const ESCAPE: u8 = 0x1B;
const BELL: u8 = 0x07;

/// The parser's state, which is kept because a code may straddle two chunks.
#[derive(Clone, Copy, Default)]
pub(super) enum Escapes {
    #[default]
    Text,
    /// After the escape character.
    Begun,
    /// In a code such as `ESC ( B`.
    Intermediate,
    /// In a colour or a move of the cursor.
    Control,
    /// In a title or a link's address.
    Payload,
}

impl Escapes {
    /// The next `chunk` without its escape codes.
    pub(super) fn strip(&mut self, chunk: &[u8]) -> Vec<u8> {
        if matches!(self, Self::Text) && !chunk.contains(&ESCAPE) {
            return chunk.to_vec();
        }
        chunk.iter().copied().filter(|&byte| self.is_text(byte)).collect()
    }

    fn is_text(&mut self, byte: u8) -> bool {
        let (next, is_text) = match (*self, byte) {
            (_, ESCAPE) => (Self::Begun, false),
            (Self::Text, _) | (_, b'\n') => (Self::Text, true),
            (Self::Begun, b'[') | (Self::Control, b' '..=b'?') => (Self::Control, false),
            (Self::Payload, BELL) => (Self::Text, false),
            (Self::Begun, b']' | b'P' | b'X' | b'^' | b'_') | (Self::Payload, _) => {
                (Self::Payload, false)
            }
            (_, b' '..=b'/') => (Self::Intermediate, false),
            (_, b'0'..=b'~') => (Self::Text, false),
            _ => (Self::Text, true),
        };
        *self = next;
        is_text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_codes_go_whatever_the_size_of_a_chunk() {
        let output = "\x1b[1;31mFAIL\x1b(B\x1b[m é\0\t\x1b]8;;file:a\x1b\\link\x1b]8;;\x07\x1b[?25l\r\n\
                      \x1b]never ends\n[0m stays";
        for size in 1..=output.len() {
            let mut escapes = Escapes::default();
            let text = output.as_bytes().chunks(size).flat_map(|chunk| escapes.strip(chunk));
            assert_eq!(String::from_utf8(text.collect()).unwrap(), "FAIL é\0\tlink\r\n\n[0m stays");
        }
    }
}
