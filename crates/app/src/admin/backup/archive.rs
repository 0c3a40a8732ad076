//! A backup's format: a gzipped tar that begins with its manifest. Gzip's checksum covers all of it.

use std::collections::BTreeMap;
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
/// Every entry but the journal is read into memory. This limits their total size.
const MAX_IN_MEMORY_BYTES: u64 = 64 << 20;

/// A part of a backup that can be restored by itself.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    /// The global settings, with their history.
    Settings,
    /// Every project's runs.
    Journal,
    Memory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    /// The version of Muleteer that wrote the backup.
    muleteer: String,
    pub(super) created_at: Timestamp,
    pub(super) parts: Vec<Part>,
    pub(super) runs: Option<usize>,
    /// One for each place where a key was removed from the settings.
    pub(super) notices: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) settings: Option<Vec<u8>>,
    /// Earlier versions of the settings, by the time at which each was replaced.
    pub(super) history: BTreeMap<Timestamp, Vec<u8>>,
    pub(super) journal: Option<PathBuf>,
    pub(super) memory: Option<Vec<u8>>,
}

impl Part {
    /// In the order in which they are shown.
    pub const ALL: [Self; 3] = [Self::Settings, Self::Journal, Self::Memory];

    pub fn name(self) -> &'static str {
        self.into()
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
        let json = read_small(first, &mut { MAX_IN_MEMORY_BYTES })?;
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

    /// Reads all of `file`, and writes its journal into `folder`. No entry's name is used as a
    /// path.
    pub(super) fn unpack(file: &Path, folder: &Path) -> io::Result<(Manifest, Self)> {
        let mut tar = open(file)?;
        let mut entries = tar.entries()?;
        let manifest = Manifest::first_of(&mut entries)?;
        let (mut contents, mut budget) = (Self::default(), MAX_IN_MEMORY_BYTES);
        for entry in entries {
            let mut entry = entry?;
            let name = name(&entry);
            let stray = || io::Error::other(format!("`{name}` does not belong in it"));
            if !entry.header().entry_type().is_file() {
                return Err(stray());
            }
            match name.as_str() {
                SETTINGS => contents.settings = Some(read_small(entry, &mut budget)?),
                MEMORY => contents.memory = Some(read_small(entry, &mut budget)?),
                JOURNAL => {
                    let journal = contents.journal.insert(folder.join(JOURNAL));
                    io::copy(&mut entry, &mut File::create(journal)?)?;
                }
                _ => {
                    let time = name.strip_prefix(HISTORY).ok_or_else(stray)?;
                    let time = Timestamp::strptime(REVISION, time).map_err(|_| stray())?;
                    contents.history.insert(time, read_small(entry, &mut budget)?);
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

fn read_small(mut entry: Entry<'_, impl Read>, budget: &mut u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("`{}` is too large", name(&entry)));
    *budget = budget.checked_sub(entry.size()).ok_or_else(too_large)?;
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes)?;
    Ok(bytes)
}
