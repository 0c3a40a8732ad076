//! A backup's format: a gzipped tar that begins with its manifest. Gzip's checksum covers all of it.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Entries, Entry, Header};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
pub(super) const SETTINGS: &str = "config.toml";
const JOURNAL: &str = "journal.sqlite";
const MEMORY: &str = "routing-memory.json";
const HISTORY: &str = "settings-history/";
const REVISION: &str = "%Y%m%dT%H%M%S%.9f%z.toml";
/// All but the journal is read into memory, so together it may be no larger.
const MOST_BYTES: u64 = 64 << 20;

/// What can be restored by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The global settings, with their history.
    Settings,
    /// Every project's runs.
    Journal,
    /// Routing memory.
    Memory,
}

/// What a backup says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    /// The version that wrote it.
    muleteer: String,
    pub(super) created_at: Timestamp,
    pub(super) parts: Vec<Part>,
    pub(super) runs: Option<usize>,
    /// Says where a key was taken out of the settings.
    pub(super) notices: Vec<String>,
}

/// What a backup holds.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) settings: Option<Vec<u8>>,
    /// By the time at which each was replaced.
    pub(super) history: BTreeMap<Timestamp, Vec<u8>>,
    pub(super) journal: Option<PathBuf>,
    pub(super) memory: Option<Vec<u8>>,
}

impl Part {
    /// In the order in which they are shown.
    pub const ALL: [Self; 3] = [Self::Settings, Self::Journal, Self::Memory];

    /// As the command line and the JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Journal => "journal",
            Self::Memory => "memory",
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Manifest {
    pub(super) fn new(contents: &Contents, runs: Option<usize>, notices: Vec<String>) -> Self {
        Self {
            format: FORMAT,
            muleteer: env!("CARGO_PKG_VERSION").to_owned(),
            created_at: Timestamp::now(),
            parts: contents.parts(),
            runs,
            notices,
        }
    }

    /// Reads only the start of `file`.
    pub(super) fn peek(file: &Path) -> io::Result<Self> {
        Self::first_of(&mut open(file)?.entries()?)
    }

    fn first_of(entries: &mut Entries<'_, impl Read>) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let first = entries.next().and_then(Result::ok).filter(|entry| name(entry) == MANIFEST);
        let first = first.ok_or_else(|| io::Error::other("it is not a backup of Muleteer's"))?;
        let json = read_small(first, &mut { MOST_BYTES })?;
        match serde_json::from_slice(&json)? {
            Versioned { format: FORMAT } => Ok(serde_json::from_slice(&json)?),
            Versioned { format } => Err(io::Error::other(format!(
                "its format is version {format}, which needs a newer Muleteer"
            ))),
        }
    }
}

impl Contents {
    fn parts(&self) -> Vec<Part> {
        let has = |part: &Part| match part {
            Part::Settings => self.settings.is_some(),
            Part::Journal => self.journal.is_some(),
            Part::Memory => self.memory.is_some(),
        };
        Part::ALL.into_iter().filter(has).collect()
    }

    pub(super) fn pack(&self, manifest: &Manifest, file: impl Write) -> io::Result<()> {
        let mut tar = Builder::new(GzEncoder::new(file, Compression::fast()));
        let mut add = |name: &str, size: u64, data: &mut dyn Read| {
            let mut header = Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            header.set_mtime(manifest.created_at.as_second().unsigned_abs());
            tar.append_data(&mut header, name, data)
        };
        let mut add_bytes =
            |name: &str, mut bytes: &[u8]| add(name, bytes.len() as u64, &mut bytes);

        add_bytes(MANIFEST, &serde_json::to_vec_pretty(manifest)?)?;
        for (name, bytes) in [(SETTINGS, &self.settings), (MEMORY, &self.memory)] {
            bytes.iter().try_for_each(|bytes| add_bytes(name, bytes))?;
        }
        for (replaced_at, bytes) in &self.history {
            add_bytes(&format!("{HISTORY}{}", replaced_at.strftime(REVISION)), bytes)?;
        }
        if let Some(journal) = &self.journal {
            add(JOURNAL, journal.metadata()?.len(), &mut File::open(journal)?)?;
        }
        tar.into_inner()?.finish().map(drop)
    }

    /// Reads all of `file`, and leaves its journal in `folder`. No name in it is ever used as a path.
    pub(super) fn unpack(file: &Path, folder: &Path) -> io::Result<(Manifest, Self)> {
        let mut tar = open(file)?;
        let mut entries = tar.entries()?;
        let manifest = Manifest::first_of(&mut entries)?;
        let (mut contents, mut room) = (Self::default(), MOST_BYTES);
        for entry in entries {
            let mut entry = entry?;
            let name = name(&entry);
            let stray = || io::Error::other(format!("`{name}` does not belong in it"));
            if !entry.header().entry_type().is_file() {
                return Err(stray());
            }
            match name.as_str() {
                SETTINGS => contents.settings = Some(read_small(entry, &mut room)?),
                MEMORY => contents.memory = Some(read_small(entry, &mut room)?),
                JOURNAL => {
                    let journal = contents.journal.insert(folder.join(JOURNAL));
                    io::copy(&mut entry, &mut File::create(journal)?)?;
                }
                _ => {
                    let time = name.strip_prefix(HISTORY).ok_or_else(stray)?;
                    let time = Timestamp::strptime(REVISION, time).map_err(|_| stray())?;
                    contents.history.insert(time, read_small(entry, &mut room)?);
                }
            }
        }
        // The checksum comes after the last entry.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        if contents.parts() != manifest.parts {
            return Err(io::Error::other("it does not hold what its manifest lists"));
        }
        Ok((manifest, contents))
    }
}

fn open(file: &Path) -> io::Result<Archive<GzDecoder<File>>> {
    File::open(file).map(GzDecoder::new).map(Archive::new)
}

fn name(entry: &Entry<'_, impl Read>) -> String {
    String::from_utf8_lossy(&entry.path_bytes()).into_owned()
}

fn read_small(mut entry: Entry<'_, impl Read>, room: &mut u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("`{}` is too large", name(&entry)));
    *room = room.checked_sub(entry.size()).ok_or_else(too_large)?;
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes)?;
    Ok(bytes)
}
