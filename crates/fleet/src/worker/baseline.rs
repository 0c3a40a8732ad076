//! Converts a contract's baseline to a form that holds across workspaces.
//!
//! A contract recognises an untouched file by its inode and its time, which are new in each
//! workspace. Between workspaces, a digest of the content stands in for them.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;

use muleteer_contract::{Bases, Contract};
use muleteer_core::Baseline;
use muleteer_os::blocking;
use sha2::{Digest as _, Sha256};

/// Replaces each fingerprint in `local` with a digest of the file's current content.
pub(super) async fn portable(local: &Baseline, bases: &Bases) -> Baseline {
    let files = Vec::from_iter(local.keys().map(|path| (path.clone(), bases.locate(path))));
    blocking(move || files.into_iter().map(|(path, file)| (path, digest(&file))).collect()).await
}

/// This workspace's baseline, for the files that still match their digest in `sent`.
pub(super) async fn local(sent: &Baseline, contract: &Contract, bases: &Bases) -> Baseline {
    let (contract, here) = (contract.clone(), bases.clone());
    let mut local = blocking(move || contract.baseline(&here)).await;
    let digests = portable(&local, bases).await;
    local.retain(|path, _| sent.get(path) == digests.get(path));
    local
}

/// The digest of a file, or of all the files in a folder. Unfinished runs store it, so it must not
/// change.
fn digest(path: &Path) -> String {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    let entries = muleteer_workspace::walk(path).standard_filters(false).build().flatten();
    for file in entries.map(|entry| entry.into_path()).filter(|file| file.is_file()) {
        hasher.update(file.strip_prefix(path).unwrap_or(&file).as_os_str().as_encoded_bytes());
        let Ok(mut file) = File::open(file) else { continue };
        while let Ok(length @ 1..) = file.read(&mut buffer) {
            hasher.update(&buffer[..length]);
        }
    }
    hex::encode(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_the_one_that_stored_runs_hold() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "bc").unwrap();
        // A folder's digest covers its files' names, and a file's only its content.
        assert_eq!(digest(folder.path()), hex::encode(Sha256::digest("abc")));
        assert_eq!(digest(&folder.path().join("a")), hex::encode(Sha256::digest("bc")));
    }
}
