//! Keeps the board in a file that every process reads, and changes under a lock.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use muleteer_os::lock_file;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::HealthBoard;

/// A board, and the file that it is shared through.
///
/// Health only saves requests, so a damaged file reads as an empty one and the next change replaces it.
#[derive(Debug, Default)]
pub struct Health {
    file: Option<PathBuf>,
    /// The bytes last read or written. An inode and a time can both repeat, so they cannot show a change.
    seen: Vec<u8>,
    board: HealthBoard,
}

impl Health {
    /// The health that is shared through `data_folder`. The default is shared with nobody.
    pub fn shared(data_folder: &Path) -> Self {
        Self { file: Some(data_folder.join("health.json")), ..Self::default() }
    }

    /// The board as it stands. Writes nothing.
    pub fn board(&mut self, now: Timestamp) -> &HealthBoard {
        self.load(now);
        &self.board
    }

    /// Applies `change` to the latest board. The change holds for this process even if it cannot be saved.
    pub fn update<T>(
        &mut self,
        now: Timestamp,
        change: impl FnOnce(&mut HealthBoard) -> T,
    ) -> (T, io::Result<()>) {
        let lock =
            self.file.as_ref().map(|file| lock_file(&file.with_extension("lock"))).transpose();
        self.load(now);
        let before = self.board.clone();
        let value = change(&mut self.board);
        let saved = lock.and_then(|_held| if self.board == before { Ok(()) } else { self.save() });
        (value, saved)
    }

    fn load(&mut self, now: Timestamp) {
        if let Some(file) = &self.file {
            let json = fs::read(file).unwrap_or_default();
            if json != self.seen {
                self.board = serde_json::from_slice(&json).unwrap_or_default();
                self.seen = json;
            }
        }
        self.board.drop_stale(now, is_alive);
    }

    /// Does not wait for the disk, since lost health costs only a few requests.
    fn save(&mut self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let json = serde_json::to_vec(&self.board)?;
        muleteer_os::replace(file, &json)?;
        self.seen = json;
        Ok(())
    }
}

fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}
