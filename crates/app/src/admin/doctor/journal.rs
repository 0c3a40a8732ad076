//! Checks the journal, and whether it has a backup.

use muleteer_core::{Fault, FaultKind, text};
use muleteer_journal::{Integrity, Journal, damaged_journals};
use muleteer_workspace::cannot;
use rustix::fs::{Access, access};

use super::Finding;
use crate::App;
use crate::admin::backup;
use crate::admin::backup::Part;

pub(super) fn check_journal(app: &App) -> Vec<Finding> {
    let data = &app.folders.data;
    let backups = backup::list(app).unwrap_or_default();
    let newest = backups.iter().find(|backup| backup.parts.contains(&Part::Journal));
    let restore =
        newest.map(|backup| format!("`muleteer backup restore {} --only journal`", backup.name));

    let examine = || {
        let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(data);
        access(nearest, Access::WRITE_OK)
            .map_err(|error| cannot("write in", nearest)(error.into()))?;
        match Integrity::of(data)? {
            Integrity::Absent => Ok(Finding::ok("there is no journal yet")),
            Integrity::Sound { bytes } => {
                let runs = text::counted(Journal::open(data)?.count_runs()?, "run");
                let megabytes = bytes as f64 / 1e6;
                Ok(Finding::ok(format!("every page is sound: {runs}, {megabytes:.1} MB")))
            }
            Integrity::Damaged(how) => {
                let advice = match &restore {
                    Some(restore) => {
                        format!("{restore} sets it aside and brings back a sound one")
                    }
                    None => {
                        format!("move journal.sqlite* out of {} to start a new one", data.display())
                    }
                };
                let message = format!("the journal is damaged: {how}");
                Err(Fault::new(FaultKind::Journal, message).hint(advice))
            }
        }
    };
    let mut findings = vec![examine().unwrap_or_else(Finding::problem)];
    findings.extend(damaged_journals(data).iter().map(|file| {
        let message = format!("a damaged journal was set aside as {}", file.display());
        let way = restore.as_deref().unwrap_or("`sqlite3 FILE .recover`");
        Finding::warning(message, format!("if you miss its runs, try {way}; then delete it"))
    }));
    findings.push(match newest {
        Some(backup) => Finding::ok(format!("its newest backup is {}", backup.name)),
        None => Finding {
            hint: Some("`muleteer backup create` makes one".to_owned()),
            ..Finding::ok("the data folder holds no backup of it")
        },
    });
    findings
}
