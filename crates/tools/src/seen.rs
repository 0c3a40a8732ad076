//! Which version of each file a step has seen, so that `write` replaces no change that it missed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use muleteer_core::FileVersions;

use crate::disk::{Loaded, Version};
use crate::encoding::Encoding;

pub(crate) struct Seen {
    /// Paths are stored relative to it, since a later attempt may work in another folder.
    cwd: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    versions: HashMap<PathBuf, Version>,
    /// Files that changed and are being read again in pages: the new version, and its first unread line.
    rereading: HashMap<PathBuf, (Version, usize)>,
    created: HashSet<PathBuf>,
    unreported: FileVersions,
}

impl Seen {
    pub(crate) fn new(cwd: PathBuf) -> Self {
        Self { cwd, state: Mutex::default() }
    }

    /// Takes over what the step's earlier attempts saw.
    pub(crate) fn recall(&self, earlier: &FileVersions) {
        let known = earlier.iter().map(|(name, it)| (self.cwd.join(name), Version(it.clone())));
        self.state().versions.extend(known);
    }

    /// What has been seen since the last call, for the transcript.
    pub(crate) fn take_unreported(&self) -> FileVersions {
        std::mem::take(&mut self.state().unreported)
    }

    /// Whether the file, which is at `version`, holds anything that came after the step saw it.
    pub(crate) fn is_outdated(&self, path: &Path, version: &Version) -> bool {
        // The sandbox puts an empty file in the place of a missing one that the step owns.
        let is_placeholder = |seen: &Version| seen.is_absent() && *version == Version::of(b"");
        let differs = |seen: &Version| seen != version && !is_placeholder(seen);
        !version.is_absent() && self.state().versions.get(path).is_some_and(differs)
    }

    /// Whether this attempt made the file with a file tool.
    pub(crate) fn created(&self, path: &Path) -> bool {
        self.state().created.contains(path)
    }

    /// The files that this attempt made, and that nobody else has changed.
    pub(crate) fn own_files(&self) -> Vec<PathBuf> {
        let created = self.state().created.clone();
        created.into_iter().filter(|path| !self.is_outdated(path, &Version::at(path))).collect()
    }

    /// The step was shown all of the file.
    pub(crate) fn whole(&self, path: &Path, version: Version) {
        let mut state = self.state();
        state.rereading.remove(path);
        if state.versions.get(path) != Some(&version) {
            let name = path.strip_prefix(&self.cwd).unwrap_or(path).to_string_lossy();
            state.unreported.insert(name.into_owned(), version.0.clone());
            state.versions.insert(path.to_owned(), version);
        }
    }

    /// The step was shown some of the file. That does not make up for a change that it has missed.
    pub(crate) fn part(&self, path: &Path, version: Version) {
        if version.is_a_file_or_absent() && !self.is_outdated(path, &version) {
            self.whole(path, version);
        }
    }

    /// The step was shown the lines from `first` up to `next`, or else to the end.
    pub(crate) fn lines(&self, path: &Path, version: Version, first: usize, next: Option<usize>) {
        let unread = match self.state().rereading.get(path) {
            Some((begun, unread)) if *begun == version => *unread,
            _ => 1,
        };
        match next {
            _ if first > unread || !self.is_outdated(path, &version) => self.part(path, version),
            None => self.whole(path, version),
            Some(next) => {
                self.state().rereading.insert(path.to_owned(), (version, next.max(unread)));
            }
        }
    }

    /// A command that views the file gave `output`. The file was at `before` when it started.
    pub(crate) fn printed(&self, path: &Path, before: Version, output: &str) {
        let Loaded { version, bytes } = Loaded::at(path);
        let is_in_output = |(encoding, text): (Encoding, String)| {
            let mut rest = output;
            // Line by line, since `cat -n` puts numbers between them.
            encoding
                .shown(text.trim())
                .lines()
                .all(|line| rest.find(line).inspect(|at| rest = &rest[at + line.len()..]).is_some())
        };
        if bytes.and_then(|bytes| Encoding::decode(&bytes).ok()).is_some_and(is_in_output) {
            self.whole(path, version);
        } else {
            self.part(path, before);
        }
    }

    /// The step changed the file from `before` to `after`. An edit shows it nothing that it had missed.
    pub(crate) fn changed(&self, path: &Path, before: &Version, after: Version) {
        // An empty file may be the sandbox's placeholder.
        if before.is_absent() || *before == Version::of(b"") {
            self.state().created.insert(path.to_owned());
        }
        if !self.is_outdated(path, before) {
            self.whole(path, after);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
