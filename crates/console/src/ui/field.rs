//! A line of text that is being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation as _;

pub(super) struct Field {
    pub(super) text: String,
    /// In bytes.
    pub(super) cursor: usize,
}

impl Field {
    pub(super) fn new(text: String) -> Self {
        Self { cursor: text.len(), text }
    }

    pub(super) fn insert(&mut self, text: &str) {
        // Terminals paste a line break as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    /// Edits as a shell would.
    pub(super) fn press(&mut self, key: KeyEvent) {
        let (before, after) = self.text.split_at(self.cursor);
        let left = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let right = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let word = before.trim_end().rfind(' ').map_or(0, |space| space + 1);
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char(letter), false) => self.insert(&letter.to_string()),
            (KeyCode::Left, _) => self.cursor = left,
            (KeyCode::Right, _) => self.cursor = right,
            (KeyCode::Home | KeyCode::Char('a'), _) => self.cursor = 0,
            (KeyCode::End | KeyCode::Char('e'), _) => self.cursor = self.text.len(),
            (KeyCode::Backspace, _) if key.modifiers.contains(KeyModifiers::ALT) => {
                self.erase(word, self.cursor);
            }
            (KeyCode::Backspace | KeyCode::Char('h'), _) => self.erase(left, self.cursor),
            (KeyCode::Delete, _) => self.erase(self.cursor, right),
            (KeyCode::Char('w'), _) => self.erase(word, self.cursor),
            (KeyCode::Char('u'), _) => self.erase(0, self.cursor),
            _ => {}
        }
    }

    fn erase(&mut self, from: usize, to: usize) {
        self.text.replace_range(from..to, "");
        self.cursor = from;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_text_keeps_its_lines_and_tabs() {
        let mut field = Field::new(String::new());
        field.insert("if a:\r\tb\r\nc");
        assert_eq!(field.text, "if a:\n\tb\nc");
    }
}
