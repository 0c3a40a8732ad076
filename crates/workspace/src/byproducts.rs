//! What tools leave in a tree and can make again.

use std::path::Path;

/// Dependency folders, caches and the like, wherever they are. Nothing commits one that is new.
pub(crate) const NAMES: [&str; 11] = [
    ".DS_Store",
    ".coverage",
    ".eslintcache",
    ".hypothesis",
    ".muleteer-env",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".venv",
    "__pycache__",
    "node_modules",
];
const EXTENSIONS: [&str; 3] = ["egg-info", "pyc", "tsbuildinfo"];
/// A cache, such as Cargo's `target`, or a virtual environment says what it is by holding one of these.
const TAGS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// The byproduct that `path`, in the tree at `root`, is or lies in.
pub(crate) fn holding<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().find(|part| {
        part.file_name().is_some_and(|name| {
            NAMES.iter().any(|known| name == *known)
                || part.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
                || TAGS.iter().any(|tag| root.join(part).join(tag).exists())
        })
    })
}
