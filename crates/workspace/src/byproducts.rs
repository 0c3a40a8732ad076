//! Files and folders that tools leave in a tree and can make again.

use std::ffi::OsStr;
use std::path::Path;

/// A new byproduct of any kind is never committed. The kind decides what else skips it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Byproduct {
    /// Installed packages. Scratch copies skip them, and so do snapshots outside a git repository.
    Dependencies,
    /// Left by running tests, even where the project forgets to ignore it. Snapshots and scratch copies skip it.
    TestCache,
    Other,
}

pub(crate) const BY_NAME: [(&str, Byproduct); 11] = [
    (".DS_Store", Byproduct::Other),
    (".coverage", Byproduct::Other),
    (".eslintcache", Byproduct::Other),
    (".hypothesis", Byproduct::Other),
    (".muleteer-env", Byproduct::Other),
    (".mypy_cache", Byproduct::Other),
    (".pytest_cache", Byproduct::TestCache),
    (".ruff_cache", Byproduct::Other),
    (".venv", Byproduct::Dependencies),
    ("__pycache__", Byproduct::TestCache),
    ("node_modules", Byproduct::Dependencies),
];
const EXTENSIONS: [&str; 3] = ["egg-info", "pyc", "tsbuildinfo"];
/// A folder with one of these files is a cache, such as Cargo's `target`, or a virtual environment.
const TAGS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub(crate) fn kind(name: &OsStr) -> Option<Byproduct> {
    BY_NAME.iter().find(|(known, _)| name == *known).map(|&(_, kind)| kind)
}

pub(crate) fn is_dependencies_or_test_cache(name: &OsStr) -> bool {
    matches!(kind(name), Some(Byproduct::Dependencies | Byproduct::TestCache))
}

/// The byproduct that contains `path`, or `path` itself if that is one. `path` is relative to
/// `root`.
pub(crate) fn holding<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().find(|part| {
        part.file_name().is_some_and(|name| {
            kind(name).is_some()
                || part.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
                || TAGS.iter().any(|tag| root.join(part).join(tag).exists())
        })
    })
}
