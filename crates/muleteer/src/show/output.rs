//! Writing to stdout and stderr. A closed pipe does not fail a command or stop a run.

use std::io::{self, IsTerminal, Write as _};

use muleteer_app::view::document::{FORMAT, FaultDocument};
use muleteer_app::view::runs::RunReport;
use muleteer_config::Environment;
use muleteer_core::{Fault, FaultKind};
use serde::Serialize;
use serde_json::{Value, json};

use super::paint::{Paint, escape};
use crate::exit::Exit;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub(crate) json: bool,
    /// Diagnostics go to stderr.
    pub(crate) verbose: bool,
    pub(crate) stdout: Paint,
    pub(crate) stderr: Paint,
}

impl Output {
    pub(crate) fn new(environment: &Environment, json: bool) -> Self {
        let paint = |stream: &dyn IsTerminal| {
            let terminal = stream.is_terminal() && environment.get("TERM") != Some("dumb");
            Paint { terminal, colour: terminal && environment.get("NO_COLOR").is_none() }
        };
        Self { json, verbose: false, stdout: paint(&io::stdout()), stderr: paint(&io::stderr()) }
    }

    /// Refuses `flag`, which chooses another form, under `--json`.
    ///
    /// Not left to clap, which misses a global flag that comes before the command.
    pub(crate) fn exclude_json(self, flag: &str, is_given: bool) -> Result<(), Fault> {
        if is_given && self.json {
            let message = format!("{flag} and --json both choose the form");
            return Err(Fault::new(FaultKind::Usage, message).hint("pass only one"));
        }
        Ok(())
    }

    /// Prints `document` under `--json`, and otherwise `text`.
    pub(crate) fn report(
        self,
        document: &impl Serialize,
        text: impl FnOnce(Paint) -> String,
    ) -> Exit {
        self.print(&if self.json { pretty(document) } else { text(self.stdout) })
    }

    /// Like [`report`](Self::report), but adds the `format` field to `fields`.
    pub(crate) fn report_fields(
        self,
        fields: &impl Serialize,
        text: impl FnOnce(Paint) -> String,
    ) -> Exit {
        #[derive(Serialize)]
        struct Document<T> {
            format: u32,
            #[serde(flatten)]
            fields: T,
        }
        self.report(&Document { format: FORMAT, fields }, text)
    }

    /// Prints a run's result, or its document under `--json`.
    pub(crate) fn result(self, report: &RunReport) -> Exit {
        let text = match &report.view.result {
            _ if self.json => pretty(&report.document()),
            Value::Null => return Exit::Ok,
            Value::String(text) => format!("{}\n", text.strip_suffix('\n').unwrap_or(text)),
            value => pretty(value),
        };
        // A pipe gets the result unchanged. A terminal gets it with control characters escaped.
        self.print(&if io::stdout().is_terminal() { escape(&text).into_owned() } else { text })
    }

    /// Prints the fault that kept the command from running.
    pub(crate) fn refuse(self, fault: &Fault) {
        self.eprint(&super::fault::render("error", fault, self.stderr));
        if self.json {
            self.error_document(fault);
        }
    }

    pub(crate) fn error_document(self, fault: &Fault) {
        let _ =
            self.print(&pretty(&json!({"format": FORMAT, "error": FaultDocument::from(fault)})));
    }

    pub(crate) fn note(self, text: &str) {
        self.eprint(&format!("{} {}\n", self.stderr.yellow("note:"), escape(text)));
    }

    pub(crate) fn notes(self, notices: &[String]) {
        notices.iter().for_each(|notice| self.note(notice));
    }

    pub(crate) fn eprint(self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    pub(crate) fn diagnostic(line: &str) {
        let _ = io::stderr().write_all(escape(line).as_bytes());
    }

    pub(crate) fn try_print(self, text: impl AsRef<[u8]>) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_ref()).and_then(|()| stdout.flush())
    }

    /// Writes to stdout, and fails if the text is lost.
    pub(crate) fn print(self, text: &(impl AsRef<[u8]> + ?Sized)) -> Exit {
        self.try_print(text).map_or_else(|error| self.print_failed(&error), |()| Exit::Ok)
    }

    /// The exit code of a command that met `error` while writing to stdout.
    pub(crate) fn print_failed(self, error: &io::Error) -> Exit {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Exit::Ok;
        }
        self.eprint(&format!("error: cannot write to stdout: {error}\n"));
        Exit::Failed
    }
}

fn pretty(document: &impl Serialize) -> String {
    let failed = |error: serde_json::Error| {
        json!({"format": FORMAT, "error": {"kind": "internal", "message": error.to_string(), "hint": null}}).to_string()
    };
    serde_json::to_string_pretty(document).unwrap_or_else(failed) + "\n"
}
