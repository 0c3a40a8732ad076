//! Replaces a settings file atomically, and keeps its encoding, line endings and permissions.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, text};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// A settings file as it was found. It need not exist.
pub(super) struct Original {
    /// With links followed, so that an edit does not replace a link.
    path: PathBuf,
    pub(super) bytes: Option<Vec<u8>>,
}

/// New content on disk beside the original. Dropping the draft removes it.
pub(super) struct Draft<'a> {
    original: &'a Original,
    file: muleteer_os::Draft,
}

/// Keeps other editors from `files` until the result is dropped.
///
/// The folders are locked, because an edit replaces the file, and a lock file would litter a project.
pub(super) fn lock(files: &[&Path]) -> Result<Vec<File>, Fault> {
    let folder_of = |file: &&Path| {
        let real = follow_links(file);
        fs::create_dir_all(folder(&real))
            .and_then(|()| folder(&real).canonicalize())
            .map_err(|error| unwritable(file, &error))
    };
    // One order for everyone, so that no two editors wait for each other.
    let folders: BTreeSet<_> = files.iter().map(folder_of).collect::<Result<_, _>>()?;
    let hold = |folder: &PathBuf| {
        let held = File::open(folder).and_then(|held| held.lock().map(|()| held));
        held.map_err(|error| unwritable(folder, &error))
    };
    folders.iter().map(hold).collect()
}

impl Original {
    pub(super) fn read(path: &Path) -> Result<Self, Fault> {
        let path = follow_links(path);
        match File::open(&path).and_then(text::bounded) {
            Ok(bytes) => Ok(Self { path, bytes: Some(bytes) }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self { path, bytes: None }),
            Err(error) => Err(unwritable(&path, &error)),
        }
    }

    /// The file's text, with `\n` for every line ending.
    pub(super) fn text(&self) -> String {
        self.decoded().replace("\r\n", "\n")
    }

    /// Writes `text` aside, with the original's line endings, encoding and permissions.
    pub(super) fn draft(&self, text: &str) -> Result<Draft<'_>, Fault> {
        let old = self.decoded();
        let is_crlf = old.matches("\r\n").count() * 2 > old.matches('\n').count();
        let text = if is_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        let marked = format!("\u{FEFF}{text}");
        let bytes = match self.bytes.as_deref() {
            Some([0xFF, 0xFE, ..]) => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some([0xFE, 0xFF, ..]) => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Some([0xEF, 0xBB, 0xBF, ..]) => marked.into_bytes(),
            _ => text.into_bytes(),
        };
        self.draft_bytes(&bytes)
    }

    /// Writes `bytes` aside, with the original's permissions.
    pub(super) fn draft_bytes(&self, bytes: &[u8]) -> Result<Draft<'_>, Fault> {
        let file = self.write_aside(bytes).map_err(|error| unwritable(&self.path, &error))?;
        Ok(Draft { original: self, file })
    }

    /// Puts back what was found, after a draft was committed.
    pub(super) fn restore(&self) -> io::Result<()> {
        match &self.bytes {
            Some(bytes) => self.write_aside(bytes)?.commit(&self.path),
            None => fs::remove_file(&self.path),
        }
    }

    /// Copies the file to a name that no earlier backup has.
    pub(super) fn back_up(&self) -> Result<PathBuf, Fault> {
        let name = |number| match number {
            1 => self.path.with_added_extension("bak"),
            _ => self.path.with_added_extension(format!("bak{number}")),
        };
        let mut number = 1;
        while name(number).symlink_metadata().is_ok() {
            number += 1;
        }
        let backup = name(number);
        self.write_aside(self.bytes.as_deref().unwrap_or_default())
            .and_then(|copy| copy.commit(&backup))
            .map_err(|error| unwritable(&backup, &error))?;
        Ok(backup)
    }

    fn decoded(&self) -> String {
        self.bytes.as_deref().and_then(|bytes| text::decode(bytes).ok()).unwrap_or_default()
    }

    fn write_aside(&self, bytes: &[u8]) -> io::Result<muleteer_os::Draft> {
        // A rename would replace a read-only file without complaint.
        if fs::metadata(&self.path).is_ok_and(|found| found.permissions().readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        muleteer_os::Draft::beside(&self.path, bytes)
    }
}

impl Draft<'_> {
    /// Replaces the original file.
    pub(super) fn commit(self) -> Result<(), Fault> {
        let path = &self.original.path;
        self.file.commit(path).map_err(|error| unwritable(path, &error))
    }
}

/// Unlike `canonicalize`, this follows a link to a file that is not there yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(folder(path).join(fs::read_link(path).ok()?));
    let links = std::iter::successors(Some(path.to_owned()), next);
    links.take(MAX_LINKS).last().unwrap_or_default()
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> Fault {
    Fault::new(FaultKind::Settings, format!("cannot write {}: {error}", path.display()))
        .hint("nothing was changed; check its permissions and the free space, then try again")
}
