//! Keeps the board in a file that every process reads, and changes under a lock.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::Board;

/// A board, and the file that it is shared through.
///
/// Health only saves requests, so a damaged file reads as an empty one and the next change replaces it.
#[derive(Debug, Default)]
pub struct Health {
    file: Option<PathBuf>,
    /// Tells one version of the file from the next without reading it.
    version: Option<(u64, i64, i64)>,
    board: Board,
}

impl Health {
    /// The health that is shared through `data_folder`. The default is shared with nobody.
    pub fn shared(data_folder: &Path) -> Self {
        Self { file: Some(data_folder.join("health.json")), ..Self::default() }
    }

    /// The board as it stands. Writes nothing.
    pub fn board(&mut self, now: Timestamp) -> &Board {
        self.load(now);
        &self.board
    }

    /// Applies `change` to the latest board. It holds for this process even if it cannot be saved.
    pub fn update<T>(
        &mut self,
        now: Timestamp,
        change: impl FnOnce(&mut Board) -> T,
    ) -> (T, io::Result<()>) {
        let lock = self.file.as_deref().map(lock).transpose();
        self.load(now);
        let before = self.board.clone();
        let value = change(&mut self.board);
        let saved = lock.and_then(|_held| if self.board == before { Ok(()) } else { self.save() });
        (value, saved)
    }

    fn load(&mut self, now: Timestamp) {
        if let Some(file) = &self.file {
            let current = version(file);
            if current != self.version {
                self.version = current;
                self.board = fs::read(file)
                    .ok()
                    .and_then(|json| serde_json::from_slice(&json).ok())
                    .unwrap_or_default();
            }
        }
        self.board.tidy(now, is_alive);
    }

    fn save(&mut self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let draft = file.with_extension("json.new");
        let saved = fs::write(&draft, serde_json::to_vec(&self.board)?)
            .and_then(|()| fs::rename(&draft, file));
        if saved.is_err() {
            let _ = fs::remove_file(draft);
        }
        self.version = version(file);
        saved
    }
}

fn lock(file: &Path) -> io::Result<File> {
    let lock = File::create(file.with_extension("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn version(file: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(file).ok().map(|found| (found.ino(), found.mtime(), found.mtime_nsec()))
}

fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}
