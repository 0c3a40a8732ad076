//! The projects whose own settings may be read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind};

use crate::{Folders, disk};

const LIST: &str = "trusted.json";
const LOCK: &str = "trusted.lock";

/// The stored list of trusted project roots. Trust does not extend to projects inside one.
#[derive(Clone, Debug)]
pub struct Trust {
    folder: PathBuf,
}

impl Trust {
    pub fn new(folders: &Folders) -> Self {
        Self { folder: folders.data.clone() }
    }

    pub fn projects(&self) -> Result<BTreeSet<PathBuf>, Fault> {
        Ok(disk::read_json(&self.folder.join(LIST))?.unwrap_or_default())
    }

    pub fn covers(&self, root: &Path) -> Result<bool, Fault> {
        Ok(self.projects()?.contains(&real(root)))
    }

    /// Trusts a project. Returns false if it was trusted already.
    pub fn grant(&self, root: &Path) -> Result<bool, Fault> {
        self.edit(|projects| projects.insert(real(root)))
    }

    /// Stops trusting a project. Returns false if it was not trusted.
    pub fn revoke(&self, root: &Path) -> Result<bool, Fault> {
        self.edit(|projects| projects.remove(&real(root)))
    }

    fn edit(&self, change: impl FnOnce(&mut BTreeSet<PathBuf>) -> bool) -> Result<bool, Fault> {
        let failed = |error: io::Error| {
            Fault::new(
                FaultKind::Settings,
                format!("cannot write {}: {error}", self.folder.join(LIST).display()),
            )
            .hint("pass --trust to trust the project for one command")
        };
        let _lock = self.lock().map_err(failed)?;
        let mut projects = self.projects()?;
        let changed = change(&mut projects);
        if changed {
            let json =
                serde_json::to_vec_pretty(&projects).map_err(|error| failed(error.into()))?;
            muleteer_os::replace_private(&self.folder.join(LIST), &json).map_err(failed)?;
        }
        Ok(changed)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        muleteer_os::lock_file(&self.folder.join(LOCK))
    }
}

/// The canonical `root`. A deleted project keeps the path as given, so that it can still be revoked.
fn real(root: &Path) -> PathBuf {
    root.canonicalize().unwrap_or_else(|_| root.to_owned())
}
