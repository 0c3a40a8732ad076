//! Colour, and escaping text from outside so that it cannot control the terminal.

use std::path::Path;

use console::Style;
pub(crate) use muleteer_console::text::{escape, inline};

/// What a stream can show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Paint {
    /// The stream is a terminal whose cursor can be moved.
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

/// `path` escaped, and on one line.
pub(crate) fn inline_path(path: &Path) -> String {
    inline(&path.to_string_lossy())
}

/// `text` escaped, with `margin` before each line and a newline after it.
pub(crate) fn indent(text: &str, margin: &str) -> String {
    escape(text)
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned() + "\n")
        .collect()
}
