//! Escaping text from outside, and joining text.

use std::borrow::Cow;

/// `text` with all that could command a terminal spelled out. Newlines and tabs stay.
pub fn escape(text: &str) -> Cow<'_, str> {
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
pub fn inline(text: &str) -> String {
    escape(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The parts that are not empty, with dots between.
pub(crate) fn dotted(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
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
