//! `backup`.

use std::path::PathBuf;

use clap::Subcommand;
use muleteer_app::admin::backup::{Backup, Part, Restored};
use muleteer_app::{App, admin};
use muleteer_core::Fault;
use muleteer_core::text::counted;
use serde::Serialize;

use crate::cli::values::one_of;
use crate::exit::Exit;
use crate::input::confirm;
use crate::show::paint::{Paint, inline, inline_path};
use crate::show::table::tabulate;
use crate::show::{Output, figures, minute};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Make a backup. It never holds keys, trust, health or snapshots
    Create {
        /// Write it to this new file [default: among the others, in the data folder]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the backups, and the earlier versions of the settings
    List,
    /// Check a backup, back up what it replaces, and restore it
    Restore {
        /// The backup's name, as `backup list` shows it, or its file
        backup: String,
        /// Restore only this part. May be repeated
        #[arg(long, value_name = "PART", value_parser = one_of(Part::ALL, Part::name), value_delimiter = ',')]
        only: Vec<Part>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

const NO_SNAPSHOTS: &str = "it holds no snapshots, so `diff` and `undo` work only on this machine";

#[derive(Serialize)]
struct CreatedDocument<T> {
    #[serde(flatten)]
    created: T,
    snapshots: bool,
}

#[derive(Serialize)]
struct Listing {
    backups: Vec<Backup>,
}

pub(super) fn run(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    Ok(match command {
        Command::Create { output: file } => {
            let created = admin::backup::create(app, file.as_deref())?;
            output.notes(&created.notices);
            let backup = &created.backup;
            output.report_fields(&CreatedDocument { created: &created, snapshots: false }, |_| {
                format!(
                    "backed up {} to {}\n{NO_SNAPSHOTS}\n",
                    contents(backup),
                    inline_path(&backup.path)
                )
            })
        }
        Command::List => {
            let listing = Listing { backups: admin::backup::list(app)? };
            output.report_fields(&listing, |paint| list(&listing.backups, paint))
        }
        Command::Restore { backup, only, yes } => {
            let restore = admin::backup::prepare_restore(app, &backup, &only)?;
            let effects = restore.effects.iter().map(|effect| format!("  {}\n", inline(effect)));
            let (name, effects) = (inline(&restore.backup.name), effects.collect::<String>());
            let consequences = format!(
                "{name}, made on {}, is sound:\n{effects}",
                minute(restore.backup.created_at)
            );
            if yes {
                output.eprint(&consequences);
            } else {
                confirm(&consequences, "restore it", output)?;
            }
            let restored = restore.apply()?;
            output.report_fields(&restored, |_| outcome(&restored))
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
        [inline(&backup.name), minute(backup.created_at), figures::bytes(backup.bytes), holds]
    };
    tabulate(["BACKUP", "MADE", "SIZE", "HOLDS"], backups.iter().map(row), paint)
}

fn outcome(Restored { backup, parts, undo, set_aside }: &Restored) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.name()).collect();
    let mut text = format!("restored {} from {}\n", parts.join(", "), inline(&backup.name));
    text.extend(
        set_aside.iter().map(|file| format!("the damaged journal is now {}\n", inline_path(file))),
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
