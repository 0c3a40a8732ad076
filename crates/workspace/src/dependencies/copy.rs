//! Copies installed dependencies, so that nothing in the copy leads back to the project.
//!
//! Files are cloned where the file system can. They are never hard-linked, since a write would then
//! reach the user's file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::sync::{OnceLock, Weak};

use ignore::{WalkBuilder, WalkState};
use muleteer_core::Fault;

use super::path_map::PathMap;
use super::{NODE_MODULES, name, python};
use crate::cannot;

/// Caches of the project's sources that tools keep in `node_modules`.
const CACHES: [&str; 5] = [".cache", ".tmp", ".vite", ".vite-temp", ".vitest"];
/// A larger file is taken for a binary, and is not searched for paths.
const LARGEST_TEXT: u64 = 4 << 20;

pub(super) struct DependencyCopier {
    pub(super) path_map: PathMap,
    /// Copying stops once the caller has dropped its `Arc`.
    pub(super) caller: Weak<()>,
}

impl DependencyCopier {
    /// Copies the file, link or folder `from` to `to`, which must not exist.
    pub(super) fn copy(&self, from: &Path, to: &Path) -> Result<(), Fault> {
        if !from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return self.copy_entry(from, to).map_err(cannot("copy", from));
        }
        let failure = OnceLock::new();
        let mut walk = WalkBuilder::new(from);
        walk.standard_filters(false).filter_entry(|entry| !is_cache(entry.path()));
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let inside = entry.path().strip_prefix(from).into_iter().flatten();
                let copy: PathBuf = to.iter().chain(inside).collect();
                match self.copy_entry(entry.path(), &copy) {
                    Ok(()) => WalkState::Continue,
                    // The user's tools may be changing the original.
                    Err(error) if error.kind() == ErrorKind::NotFound => WalkState::Skip,
                    Err(error) => {
                        let _ = failure.set(cannot("copy", entry.path())(error));
                        WalkState::Quit
                    }
                }
            })
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn copy_entry(&self, path: &Path, copy: &Path) -> io::Result<()> {
        if self.caller.strong_count() == 0 {
            return Err(ErrorKind::Interrupted.into());
        }
        let found = path.symlink_metadata()?;
        if found.is_dir() {
            return fs::create_dir(copy);
        } else if found.is_symlink() {
            return symlink(self.target(path, copy)?, copy);
        } else if !found.is_file() {
            return Ok(());
        }
        if may_hold_paths(path) && found.len() <= LARGEST_TEXT {
            let text = fs::read(path)?;
            let moved = self.path_map.text(&text);
            if moved != text && !text.contains(&0) {
                fs::write(copy, python::runnable(moved, copy))?;
                return fs::set_permissions(copy, found.permissions());
            }
        }
        fs::copy(path, copy)?;
        // Python would compile a module again if its time changed.
        File::open(copy)?.set_modified(found.modified()?)
    }

    /// What the `copy` of `link` points at.
    fn target(&self, link: &Path, copy: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        let original = beside(link, &target);
        // An interpreter that was installed inside the project is in no worktree.
        let is_interpreter = name(link).starts_with("python") && is_in(link, "bin");
        let moved =
            self.path_map.path(&original).filter(|_| !is_interpreter || target.is_relative());
        let wanted = moved.unwrap_or(original);
        Ok(if beside(copy, &target) == wanted { target } else { wanted })
    }
}

/// Where a link at `link` to `target` leads. Does no I/O.
fn beside(link: &Path, target: &Path) -> PathBuf {
    let mut path = link.with_file_name("");
    for part in target.components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            _ => path.push(part),
        }
    }
    path
}

fn is_cache(path: &Path) -> bool {
    (CACHES.contains(&name(path)) && is_in(path, NODE_MODULES))
        // The compiled finders of editable installs hold the project's path.
        || (name(path) == "__pycache__" && is_in(path, "site-packages"))
}

/// Whether installers write absolute paths into such a file.
fn may_hold_paths(path: &Path) -> bool {
    let is_script =
        is_in(path, "bin") && path.ancestors().nth(2).is_some_and(python::is_environment);
    is_script
        || [".bin", "site-packages", NODE_MODULES].iter().any(|folder| is_in(path, folder))
        || name(path) == "direct_url.json"
}

fn is_in(path: &Path, folder: &str) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with(folder))
}
