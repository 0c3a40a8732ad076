//! Routing memory on disk. Writers take a lock and replace the file whole, so readers need none.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind};

use super::Memory;

const FILE: &str = "routing-memory.json";

/// The memory file of one data folder.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(data_folder: &Path) -> Self {
        Self { folder: data_folder.to_owned() }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    /// The memory as it stands. With no file, it is empty.
    pub fn load(&self) -> Result<Memory, Fault> {
        match fs::read(self.path()) {
            Ok(bytes) => Memory::parse(&bytes).map_err(|fault| Fault {
                message: format!("{}: {fault}", self.path().display()),
                ..fault
            }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Memory::default()),
            Err(error) => Err(self.cannot("read", &error)),
        }
    }

    /// Applies `change` to the latest memory. A file that does not load is left as it is.
    pub fn update<T>(
        &self,
        change: impl FnOnce(&mut Memory) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let _lock = self.lock()?;
        let before = self.load()?;
        let mut after = before.clone();
        let outcome = change(&mut after)?;
        if after != before {
            self.write(&after)?;
        }
        Ok(outcome)
    }

    /// Replaces the file, even if it does not load.
    pub fn replace(&self, memory: &Memory) -> Result<(), Fault> {
        let _lock = self.lock()?;
        self.write(memory)
    }

    /// Renames the file, damaged or not, and gives its new path. Gives nothing if there was no
    /// file.
    pub fn reset(&self) -> Result<Option<PathBuf>, Fault> {
        let _lock = self.lock()?;
        let kept = self.path().with_added_extension("bak");
        match fs::rename(self.path(), &kept) {
            Ok(()) => Ok(Some(kept)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.cannot("move", &error)),
        }
    }

    fn lock(&self) -> Result<File, Fault> {
        let hold = || {
            fs::create_dir_all(&self.folder)?;
            muleteer_os::lock_file(&self.path().with_extension("lock"))
        };
        hold().map_err(|error| self.cannot("lock", &error))
    }

    fn write(&self, memory: &Memory) -> Result<(), Fault> {
        let write =
            || muleteer_os::replace_private(&self.path(), &serde_json::to_vec_pretty(memory)?);
        write().map_err(|error| self.cannot("write", &error))
    }

    fn cannot(&self, what: &str, error: &io::Error) -> Fault {
        Fault::new(
            FaultKind::Workspace,
            format!("cannot {what} {}: {error}", self.path().display()),
        )
        .hint("nothing was changed; check its permissions and the free space")
    }
}
