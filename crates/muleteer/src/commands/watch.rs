//! `watch`.

use std::process::{Command, Stdio};
use std::time::Duration;

use muleteer_app::{App, News, Watch};
use muleteer_core::Fault;

use crate::cli::WatchFlags;
use crate::exit::Exit;
use crate::show::paint::Paint;
use crate::show::{self, Output};

const APPLESCRIPT: &str = "display notification (item 2 of argv) with title (item 1 of argv)";

pub(super) fn watch(app: &App, flags: WatchFlags, output: Output) -> Result<Exit, Fault> {
    let WatchFlags { run, named, next_step, notify, stall } = flags;
    let stall = (stall > 0).then(|| Duration::from_secs(stall));
    let sighting = app.watch(&run.or(named).unwrap_or_default(), Watch { next_step, stall })?;
    output.report(&sighting.document(), |paint| show::watch::text(&sighting, paint));
    if notify && let Err(problem) = send(&show::watch::headline(&sighting, Paint::default())) {
        output.note(&format!("no notification was sent: {problem}"));
    }
    Ok(match sighting.news {
        News::Ended | News::Died | News::StepLanded => sighting.report.status.into(),
        // The run has no code yet, and 0 would say that all is well.
        News::Stalled | News::StepFailed => Exit::Failed,
    })
}

/// The text goes as an argument, so that no script is made from it.
fn send(text: &str) -> Result<(), String> {
    let (program, arguments): (_, &[&str]) = if cfg!(target_os = "macos") {
        ("osascript", &["-e", "on run argv", "-e", APPLESCRIPT, "-e", "end run"])
    } else {
        ("notify-send", &["--"])
    };
    let mut command = Command::new(program);
    command.args(arguments).args(["Muleteer", text]);
    match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{program}` failed ({status})")),
        Err(error) => Err(format!("cannot run `{program}`: {error}")),
    }
}
