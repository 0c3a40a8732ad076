//! What a file held at one moment.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read as _};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// The largest file that gets a diff.
pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// What a file held at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// There was no such file.
    Absent,
    /// All of it. For a link, this is where it leads.
    Bytes(Vec<u8>),
    /// More than is worth comparing.
    TooLarge,
    /// It existed, and that is all that is known.
    Unknown,
}

impl Content {
    /// What is at `path` now. No link is followed, since one may lead to what no step may read.
    pub fn at(path: &Path) -> Self {
        read(path).unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Absent,
            _ => Self::Unknown,
        })
    }

    pub(crate) fn of(bytes: &[u8]) -> Self {
        if bytes.len() as u64 > MAX_BYTES { Self::TooLarge } else { Self::Bytes(bytes.to_vec()) }
    }

    /// How much memory it takes.
    pub(crate) fn weight(&self) -> usize {
        if let Self::Bytes(bytes) = self { bytes.len() } else { 0 }
    }
}

fn read(path: &Path) -> io::Result<Content> {
    let found = path.symlink_metadata()?;
    let folder = path.parent().unwrap_or(path);
    Ok(match found.file_type() {
        kind if kind.is_dir() => Content::Absent,
        _ if folder.canonicalize()? != folder => Content::Unknown,
        kind if kind.is_symlink() => {
            Content::Bytes(fs::read_link(path)?.into_os_string().into_vec())
        }
        kind if !kind.is_file() => Content::Unknown,
        _ if found.len() > MAX_BYTES => Content::TooLarge,
        _ => {
            // Another step's command may have put a link or a pipe there since.
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            let file = File::options().read(true).custom_flags(flags).open(path)?;
            let mut bytes = Vec::with_capacity(found.len() as usize);
            file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > MAX_BYTES { Content::TooLarge } else { Content::Bytes(bytes) }
        }
    })
}
