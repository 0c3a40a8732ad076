//! Showing a long text on a terminal.

use std::io::Write as _;
use std::process::{Command, Stdio};

use muleteer_config::Environment;

use super::Output;
use crate::exit::Exit;

/// Shows `text` in `$PAGER`, or else in `less`. Without either, it is printed.
pub(crate) fn page(text: &str, environment: &Environment, output: Output) -> Exit {
    let words = environment.get("PAGER").map_or(Some(vec!["less".to_owned()]), shlex::split);
    let started =
        words.as_deref().and_then(<[String]>::split_first).and_then(|(program, arguments)| {
            let mut pager = Command::new(program);
            // As git does: keep the colours, and do not wait if the text fits the screen.
            pager.env("LESS", environment.get("LESS").unwrap_or("FRX"));
            pager.args(arguments).stdin(Stdio::piped()).spawn().ok()
        });
    let Some(mut pager) = started else { return output.print(text) };
    if let Some(mut input) = pager.stdin.take() {
        // The reader may leave before the end.
        let _ = input.write_all(text.as_bytes());
    }
    pager.wait().map_or_else(|error| output.print_failed(&error), |_| Exit::Ok)
}
