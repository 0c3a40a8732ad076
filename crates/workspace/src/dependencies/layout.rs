//! Finds a worktree's manifests, and what the project has installed beside them.

use std::fs;
use std::path::{Path, PathBuf};

use super::{NODE_MODULES, is_folder, manifest, name};
use crate::walk;

/// A worktree's manifests and folders, without those that git ignores. Paths are relative to the
/// root, and pass through no link.
#[derive(Default)]
pub(super) struct ProjectLayout {
    pub(super) manifests: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl ProjectLayout {
    pub(super) fn of(root: &Path) -> Self {
        let mut walk = walk(root);
        walk.filter_entry(|entry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git" && !(is_dir && is_folder(entry.path()))
        });
        let mut layout = Self::default();
        for entry in walk.build().flatten() {
            let path = entry.path().strip_prefix(root).ok();
            let Some(path) = path.filter(|path| path.to_str().is_some()) else { continue };
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                layout.folders.push(path.to_owned());
            } else if manifest::is_manifest(path) {
                layout.manifests.push(path.to_owned());
            }
        }
        layout
    }

    /// The dependency folders that the tree at `root` has in any of these folders.
    pub(super) fn dependency_folders(&self, root: &Path) -> Vec<PathBuf> {
        self.folders.iter().flat_map(|folder| dependency_folders(root, folder)).collect()
    }

    /// The files in `project` that an install may have written among the sources.
    pub(super) fn install_products(&self, project: &Path) -> Vec<PathBuf> {
        let is_python = self.has_python();
        let is_product = |path: &PathBuf| {
            let name = name(path);
            let is_generated = [".egg-info", ".mo", ".so"].iter().any(|end| name.ends_with(end))
                || matches!(name, "_version.py" | "__version__.py" | "version.py");
            manifest::is_lock_file(path) || (is_python && is_generated)
        };
        let among_sources = self.folders.iter().flat_map(|folder| entries(project, folder));
        // A strict editable install of setuptools is a tree of links in `build`.
        let packages = self.manifests.iter().filter(|path| manifest::is_python(path));
        let link_trees = packages
            .flat_map(|manifest| entries(project, &manifest.with_file_name("build")))
            .filter(|path| name(path).starts_with("__editable__."));
        among_sources.filter(is_product).chain(link_trees).collect()
    }

    pub(super) fn has_python(&self) -> bool {
        self.manifests.iter().any(|path| manifest::is_python(path))
    }
}

/// The dependency folders directly inside `folder` of `root`, and the links to any.
pub(super) fn dependency_folders(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    let found = entries.filter(|entry| {
        entry.file_type().is_ok_and(|kind| !kind.is_file()) && is_folder(&entry.path())
    });
    found.filter_map(|entry| Some(folder.join(entry.file_name().to_str()?))).collect()
}

/// The virtual environments directly inside `folder` of `root`.
pub(super) fn environments(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let mut found = dependency_folders(root, folder);
    found.retain(|path| !path.ends_with(NODE_MODULES));
    found
}

/// The entries of `folder`. Both `folder` and the results are relative to `root`.
pub(super) fn entries(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(folder.join(entry.file_name().to_str()?))).collect()
}
