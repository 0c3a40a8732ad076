//! A private folder in which a backup is put together or taken apart.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::Path;

use muleteer_config::{Folders, Settings};
use muleteer_core::Fault;
use muleteer_workspace::cannot;
use tempfile::TempDir;

const PREFIX: &str = ".staging-";

/// It lies among the backups, since agents can read and write the temporary folder.
#[derive(Debug)]
pub(super) struct Staging {
    folder: TempDir,
    _in_use: File,
}

impl Staging {
    /// Also clears away any that a killed command has left.
    pub(super) fn new(backups: &Path) -> Result<Self, Fault> {
        let make = || -> io::Result<Self> {
            DirBuilder::new().recursive(true).mode(0o700).create(backups)?;
            let turn = File::open(backups)?;
            turn.lock()?;
            for entry in fs::read_dir(backups)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(PREFIX)
                    && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
                {
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            let folder = TempDir::with_prefix_in(PREFIX, backups)?;
            let in_use = File::open(folder.path())?;
            in_use.lock()?;
            Ok(Self { folder, _in_use: in_use })
        };
        make().map_err(cannot("write in", backups))
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails unless `bytes` would load as the global settings. The fault calls them `name`.
    pub(super) fn check_settings(&self, bytes: &[u8], name: &str) -> Result<(), Fault> {
        let here = self.path().to_owned();
        let folders = Folders {
            config: here.clone(),
            data: here.clone(),
            worktrees: here.clone(),
            temp: here,
            home: None,
            claude: None,
        };
        let file = folders.settings_file();
        fs::write(&file, bytes).map_err(cannot("write", &file))?;
        Settings::load(&folders, self.path(), false).map(drop).map_err(|fault| Fault {
            message: fault.message.replace(&*file.to_string_lossy(), name),
            ..fault
        })
    }
}
