//! A line of text that is being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest};
use unicode_segmentation::UnicodeSegmentation as _;

pub(super) struct Field(Input);

impl Field {
    /// The cursor starts after `text`.
    pub(super) fn new(text: String) -> Self {
        Self(Input::new(text))
    }

    pub(super) fn text(&self) -> &str {
        self.0.value()
    }

    /// The text before and after the cursor.
    pub(super) fn split_at_cursor(&self) -> (&str, &str) {
        let before = self.text().chars().take(self.0.cursor());
        self.text().split_at(before.map(char::len_utf8).sum())
    }

    /// Inserts `text` in one edit, since a request for each character takes quadratic time.
    pub(super) fn paste(&mut self, text: &str) {
        // Terminals paste a line break as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (before, after) = self.split_at_cursor();
        let cursor = self.0.cursor() + text.chars().count();
        self.0 = Input::new([before, &text, after].concat()).with_cursor(cursor);
    }

    /// Applies one of a shell's editing keys.
    pub(super) fn press(&mut self, key: KeyEvent) {
        let request = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char(letter), false) => InputRequest::InsertChar(letter),
            (KeyCode::Left, _) => InputRequest::GoToPrevChar,
            (KeyCode::Right, _) => InputRequest::GoToNextChar,
            (KeyCode::Home | KeyCode::Char('a'), _) => InputRequest::GoToStart,
            (KeyCode::End | KeyCode::Char('e'), _) => InputRequest::GoToEnd,
            (KeyCode::Char('w'), _) => return self.delete_word(),
            (KeyCode::Backspace, _) if key.modifiers.contains(KeyModifiers::ALT) => {
                return self.delete_word();
            }
            (KeyCode::Backspace | KeyCode::Char('h'), _) => InputRequest::DeletePrevChar,
            (KeyCode::Delete, _) => InputRequest::DeleteNextChar,
            (KeyCode::Char('u'), _) => InputRequest::DeleteFromStart,
            _ => return,
        };
        self.0.handle(request);
    }

    /// Deletes back to a space. `DeletePrevWord` would stop inside `provider/model`.
    fn delete_word(&mut self) {
        let (before, _) = self.split_at_cursor();
        let start = before.trim_end().rfind(' ').map_or(0, |space| space + 1);
        for _ in 0..before[start..].graphemes(true).count() {
            self.0.handle(InputRequest::DeletePrevChar);
        }
    }
}

#[cfg(test)]
mod tests {
    use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};

    use super::*;

    fn control(letter: char) -> KeyEvent {
        KeyEvent::new(Char(letter), KeyModifiers::CONTROL)
    }

    /// `text` after `keys`, with `|` at the cursor.
    fn edited(text: &str, keys: &[KeyEvent]) -> String {
        let mut field = Field::new(text.to_owned());
        keys.iter().for_each(|&key| field.press(key));
        let (before, after) = field.split_at_cursor();
        format!("{before}|{after}")
    }

    #[test]
    fn keys_edit_as_in_a_shell() {
        let cases: [(&[KeyEvent], &str); 9] = [
            (&[Home.into(), Right.into(), Char('x').into()], "ox|ne a/b-c"),
            (&[control('a'), Delete.into()], "|ne a/b-c"),
            (&[Home.into(), End.into(), Backspace.into()], "one a/b-|"),
            (&[Home.into(), control('e'), control('h')], "one a/b-|"),
            (&[Left.into(), control('u')], "|c"),
            (&[control('w')], "one |"),
            (&[control('w'), control('w'), control('w')], "|"),
            (&[Left.into(), KeyEvent::new(Backspace, KeyModifiers::ALT)], "one |c"),
            (&[control('x')], "one a/b-c|"),
        ];
        for (keys, expected) in cases {
            assert_eq!(edited("one a/b-c", keys), expected, "{keys:?}");
        }
    }

    #[test]
    fn a_wide_or_joined_character_is_edited_whole() {
        let text = "漢e\u{301}👨‍👩‍👧";
        assert_eq!(edited(text, &[Backspace.into()]), "漢e\u{301}|");
        assert_eq!(edited(text, &[Left.into(), Left.into(), Delete.into()]), "漢|👨‍👩‍👧");
        assert_eq!(edited(&format!("a {text}"), &[control('w')]), "a |");
    }

    #[test]
    fn pasted_text_goes_in_at_the_cursor_and_keeps_its_lines_and_tabs() {
        let mut field = Field::new("字;".to_owned());
        field.press(Left.into());
        field.paste("if é:\r\tb\r\nc");
        assert_eq!(field.split_at_cursor(), ("字if é:\n\tb\nc", ";"));
    }
}
