//! A log, entry by entry.

use std::io;

use muleteer_app::view::log::{LogEntry, LogKind};
use muleteer_core::text::headline;

use super::paint::{indent, inline};
use super::{Output, figures};

const LONGEST_LINE: usize = 160;

pub(crate) struct Printer {
    /// Print conversations whole, instead of one line for each entry.
    whole: bool,
    output: Output,
    has_begun: bool,
}

impl Printer {
    pub(crate) fn new(whole: bool, output: Output) -> Self {
        Self { whole, output, has_begun: false }
    }

    pub(crate) fn print(&mut self, entry: &LogEntry) -> io::Result<()> {
        let text = if self.output.json {
            serde_json::to_string(entry).unwrap_or_default() + "\n"
        } else {
            self.text(entry)
        };
        self.output.try_print(&text)
    }

    fn text(&mut self, LogEntry { at, step, kind, text, simulated }: &LogEntry) -> String {
        let paint = self.output.stdout;
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let banner = if is_first && *simulated {
            paint.yellow("This run was simulated.") + "\n"
        } else {
            String::new()
        };
        let (label, is_conversation) = match kind {
            LogKind::Run => (paint.bold("run"), false),
            LogKind::Phase => (paint.bold("phase"), false),
            LogKind::Log => ("log".to_owned(), false),
            LogKind::Notice => (paint.yellow("note"), false),
            LogKind::Step => (paint.green("step"), false),
            LogKind::Error => (paint.red("error"), false),
            LogKind::Prompt => (paint.cyan("prompt"), true),
            LogKind::Thinking => (paint.dim("thinking"), true),
            LogKind::Reply => (paint.cyan("reply"), true),
            LogKind::Call => (paint.cyan("call"), true),
            LogKind::Result => (paint.dim("result"), true),
        };
        let body = match (is_conversation, self.whole) {
            (true, false) => format!(" {}\n", inline(&headline(text, LONGEST_LINE))),
            _ if text.trim().contains('\n') => format!("\n{}", indent(text, "    ")),
            _ => indent(if text.trim().is_empty() { "(empty)" } else { text.trim() }, " "),
        };
        let step = step
            .as_ref()
            .filter(|_| !self.whole)
            .map(|step| format!("[{step}] "))
            .unwrap_or_default();
        format!("{banner}{} {step}{label}:{body}", paint.dim(&figures::local(*at, "%H:%M:%S")))
    }
}
