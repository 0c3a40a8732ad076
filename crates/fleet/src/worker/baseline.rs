//! A baseline that can travel.
//!
//! A contract knows an untouched file by its inode and its time, which are new in each workspace.
//! Between workspaces it is known by its content.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;

use muleteer_contract::{Bases, Contract};
use muleteer_core::Baseline;
use sha2::{Digest as _, Sha256};

/// The same files as in `local`, by their content now.
pub(super) fn portable(local: &Baseline, bases: &Bases) -> Baseline {
    local.keys().map(|path| (path.clone(), digest(&bases.locate(path)))).collect()
}

/// The baseline in this workspace, of the files that are still as `portable` has them.
pub(super) fn local(portable: &Baseline, contract: &Contract, bases: &Bases) -> Baseline {
    let mut local = contract.baseline(bases);
    local.retain(|path, _| portable.get(path) == Some(&digest(&bases.locate(path))));
    local
}

/// Of a file, or of all the files in a folder.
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
