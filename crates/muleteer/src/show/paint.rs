//! Colour, and keeping text from outside as text.

use std::borrow::Cow;

use console::Style;

/// What a stream can show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Paint {
    /// Its cursor can be moved.
    pub(crate) terminal: bool,
    pub(crate) colour: bool,
}

impl Paint {
    pub(crate) fn bold(self, text: &str) -> String {
        self.apply(Style::new().bold(), text)
    }

    pub(crate) fn dim(self, text: &str) -> String {
        self.apply(Style::new().dim(), text)
    }

    pub(crate) fn red(self, text: &str) -> String {
        self.apply(Style::new().red().bold(), text)
    }

    pub(crate) fn green(self, text: &str) -> String {
        self.apply(Style::new().green(), text)
    }

    pub(crate) fn yellow(self, text: &str) -> String {
        self.apply(Style::new().yellow(), text)
    }

    pub(crate) fn cyan(self, text: &str) -> String {
        self.apply(Style::new().cyan(), text)
    }

    fn apply(self, style: Style, text: &str) -> String {
        style.force_styling(self.colour && !text.is_empty()).apply_to(text).to_string()
    }
}

/// `text` with all that could command a terminal spelled out. Newlines and tabs stay.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    let commands = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
        reorders || (c.is_control() && c != '\n' && c != '\t')
    };
    if !text.contains(commands) {
        return text.into();
    }
    let spell = |c: char| match u32::from(c) {
        _ if !commands(c) => c.to_string(),
        code @ ..=0xFF => format!("\\x{code:02X}"),
        code => format!("\\u{code:04X}"),
    };
    text.replace("\r\n", "\n").chars().map(spell).collect()
}

/// `text` escaped, and on one line.
pub(crate) fn inline(text: &str) -> String {
    escape(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `text` escaped, with `margin` before each line and a newline after it.
pub(crate) fn indent(text: &str, margin: &str) -> String {
    escape(text)
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned() + "\n")
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_commands_become_text() {
        assert_eq!(
            escape("a\u{1b}[2J\r\nb\r\u{9b}\u{202e}\té"),
            "a\\x1B[2J\nb\\x0D\\x9B\\u202E\té"
        );
    }
}
