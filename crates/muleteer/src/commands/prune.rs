//! `prune`.

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use muleteer_app::admin::prune::{Pruned, PrunedRun};
use muleteer_app::{App, admin};
use muleteer_core::Fault;
use muleteer_core::text::counted;

use crate::exit::Exit;
use crate::input::confirm;
use crate::process;
use crate::show::paint::{Paint, inline, inline_path};
use crate::show::table::tabulate;
use crate::show::{Output, minute};

const HOURS_IN: [(char, i64); 3] = [('h', 1), ('d', 24), ('w', 7 * 24)];

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// Remove runs that have been idle this long, such as 12h, 30d or 8w
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: SignedDuration,
    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { mut older_than, dry_run, yes } = flags;
    let runtime = process::runtime()?;
    if !yes && !dry_run {
        let asked_at = Timestamp::now();
        let preview = runtime.block_on(admin::prune::older_than(app, older_than, true))?;
        if preview.removed.is_empty() {
            return Ok(output.report_fields(&preview, |paint| describe(&preview, "removed", paint)));
        }
        confirm(&describe(&preview, "would remove", output.stderr), "remove them", output)?;
        // A run that becomes old enough while the user decides was not shown, so it must stay.
        older_than += asked_at.duration_until(Timestamp::now());
    }
    let pruned = runtime.block_on(admin::prune::older_than(app, older_than, dry_run))?;
    let verb = if dry_run { "would remove" } else { "removed" };
    Ok(output.report_fields(&pruned, |paint| describe(&pruned, verb, paint)))
}

fn describe(Pruned { removed, kept }: &Pruned, verb: &str, paint: Paint) -> String {
    if removed.is_empty() && kept.is_empty() {
        return "no run is that old\n".to_owned();
    }
    let row = |PrunedRun { run, project, last_active, reason }: &PrunedRun| {
        [
            inline(run),
            minute(*last_active),
            inline_path(project),
            paint.yellow(&inline(reason.as_deref().unwrap_or_default())),
        ]
    };
    let rows = removed.iter().chain(kept).map(row);
    let table = tabulate(["RUN", "LAST ACTIVE", "PROJECT", "KEPT BECAUSE"], rows, paint);
    let others = if kept.is_empty() { String::new() } else { format!("; {} kept", kept.len()) };
    format!("{table}{verb} {}{others}\n", counted(removed.len(), "run"))
}

fn age(text: &str) -> Result<SignedDuration, &'static str> {
    let hours = HOURS_IN.into_iter().find_map(|(unit, hours)| {
        Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * hours)
    });
    hours.map(SignedDuration::from_hours).ok_or("give hours, days or weeks, such as 12h, 30d or 8w")
}
