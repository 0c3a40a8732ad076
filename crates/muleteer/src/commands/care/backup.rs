//! `backup`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use muleteer_app::App;
use muleteer_app::care::{Backup, Part, Restored};
use muleteer_core::Fault;
use muleteer_core::text::counted;
use serde::Serialize;

use super::confirm;
use crate::commands::routes::{report, tabulate};
use crate::exit::Exit;
use crate::show::paint::{Paint, inline};
use crate::show::{Output, figures};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Make a backup. It never holds keys, trust or health
    Create {
        /// Write it to this new file [default: among the others, in the data folder]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the backups, and the earlier versions of the settings
    List,
    /// Check a backup, back up what it replaces, and restore it
    Restore {
        /// Its name, as `backup list` shows it, or its file
        backup: String,
        /// Restore only `settings`, `journal` or `memory`. May be repeated
        #[arg(long, value_name = "PART", value_parser = part, value_delimiter = ',')]
        only: Vec<Part>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct Listing {
    backups: Vec<Backup>,
}

pub(super) fn run(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    Ok(match command {
        Command::Create { output: file } => {
            let created = app.create_backup(file.as_deref())?;
            created.notices.iter().for_each(|notice| output.note(notice));
            let backup = &created.backup;
            report(output, &created, |_| {
                format!("backed up {} to {}\n", contents(backup), shown(&backup.path))
            })
        }
        Command::List => {
            let listing = Listing { backups: app.backups()? };
            report(output, &listing, |paint| list(&listing.backups, paint))
        }
        Command::Restore { backup, only, yes } => {
            let restore = app.prepare_restore(&backup, &only)?;
            let effects = restore.effects.iter().map(|effect| format!("  {}\n", inline(effect)));
            let (name, effects) = (inline(&restore.backup.name), effects.collect::<String>());
            let stakes = format!("{name}, made on {}, is sound:\n{effects}", made(&restore.backup));
            if yes {
                output.tell(&stakes);
            } else {
                confirm(&stakes, "restore it", output)?;
            }
            let restored = restore.apply()?;
            report(output, &restored, |_| outcome(&restored))
        }
    })
}

fn list(backups: &[Backup], paint: Paint) -> String {
    if backups.is_empty() {
        return "no backups yet; make one with `muleteer backup create`\n".to_owned();
    }
    let row = |backup: &Backup| {
        let holds = match &backup.problem {
            Some(problem) => paint.red(&inline(problem)),
            None => contents(backup),
        };
        [inline(&backup.name), made(backup), figures::bytes(backup.bytes), holds]
    };
    tabulate(["BACKUP", "MADE", "SIZE", "HOLDS"], backups.iter().map(row), paint)
}

fn outcome(Restored { backup, parts, undo, set_aside }: &Restored) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.name()).collect();
    let mut text = format!("restored {} from {}\n", parts.join(", "), inline(&backup.name));
    text.extend(
        set_aside.iter().map(|file| format!("the damaged journal is now {}\n", shown(file))),
    );
    text.extend(undo.iter().map(|undo| format!("to undo it: muleteer backup restore {undo}\n")));
    text
}

fn contents(backup: &Backup) -> String {
    let describe = |part: &Part| match (part, backup.runs) {
        (Part::Journal, Some(runs)) => format!("{part} ({})", counted(runs, "run")),
        _ => part.to_string(),
    };
    backup.parts.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn made(backup: &Backup) -> String {
    figures::local(backup.created_at, "%Y-%m-%d %H:%M")
}

fn shown(path: &Path) -> String {
    inline(&path.to_string_lossy())
}

fn part(text: &str) -> Result<Part, String> {
    let known = Part::ALL.into_iter().find(|part| part.name() == text);
    known.ok_or_else(|| format!("choose from: {}", Part::ALL.map(Part::name).join(", ")))
}
