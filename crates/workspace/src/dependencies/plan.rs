//! Which of the project's dependencies a worktree copies, and where it puts them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Weak;

use muleteer_core::Fault;
use muleteer_os::blocking;

use super::copy::DependencyCopier;
use super::environment::Environment;
use super::path_map::PathMap;
use super::{OWN_FOLDER, is_beyond_link, python};
use crate::cannot;

/// Maps each copy, relative to the worktree's root, to the absolute path of its original.
#[derive(Debug, Default)]
pub(super) struct CopyPlan(pub(super) BTreeMap<PathBuf, PathBuf>);

impl CopyPlan {
    /// A plan for the active virtual environments. One outside `project` is copied into
    /// [`OWN_FOLDER`].
    pub(super) fn active(project: &Path, environment: &Environment) -> Self {
        let found = environment.active_environments().into_iter();
        let found = found.filter(|real| !project.starts_with(real)).enumerate();
        let place = |(number, real): (usize, PathBuf)| {
            let usual = [".venv", "venv"].map(PathBuf::from).into_iter();
            let mut names = real.strip_prefix(project).map(Path::to_owned).into_iter().chain(usual);
            let name = names.find(|it| project.join(it).canonicalize().is_ok_and(|it| it == real));
            let name = name.filter(|name| name.file_name().is_some() && name.to_str().is_some());
            (name.unwrap_or_else(|| Path::new(OWN_FOLDER).join(format!("venv-{number}"))), real)
        };
        Self(found.map(place).collect())
    }

    /// Adds what `project` has at each of `paths`.
    pub(super) fn add(&mut self, project: &Path, paths: impl IntoIterator<Item = PathBuf>) {
        let real = |path: PathBuf| Some((path.clone(), project.join(path).canonicalize().ok()?));
        self.0.extend(paths.into_iter().filter_map(real));
    }

    /// Maps the paths of `project` and of each original to the worktree at `root`.
    pub(super) async fn path_map(&self, project: &Path, root: &Path) -> PathMap {
        let mut path_map = PathMap::default();
        path_map.add(project, root);
        for (copy, original) in &self.0 {
            if *original != project.join(copy) {
                path_map.add(original, &root.join(copy));
            }
            let original = original.clone();
            for alias in blocking(move || python::aliases(&original)).await {
                path_map.add(&alias, &root.join(copy));
            }
        }
        path_map
    }

    /// Makes the copies under `root`, replacing whatever is there. Blocks, and stops once `caller`
    /// is dropped.
    pub(super) fn copy(
        &self,
        root: &Path,
        mut path_map: PathMap,
        environment: &Environment,
        caller: Weak<()>,
    ) -> Result<(), Fault> {
        let stores = self.0.values().filter_map(|original| pnpm_store(original));
        stores
            .zip(environment.pnpm_store().iter().cycle())
            .for_each(|(it, to)| path_map.add(&it, to));
        let copier = DependencyCopier { path_map, caller };
        for (name, original) in self.0.iter().filter(|(name, _)| !is_beyond_link(root, name)) {
            let copy = root.join(name);
            make_room(&copy).map_err(cannot("replace", &copy))?;
            copier.copy(original, &copy)?;
            if copy.is_dir() && !copy.is_symlink() {
                ignore_all(&copy).map_err(cannot("write in", &copy))?;
            }
            python::refresh_uv_cache(original, &copier.path_map);
        }
        Ok(())
    }
}

/// Removes what is at `path`, following no link, and makes the folders above it.
pub(super) fn make_room(path: &Path) -> io::Result<()> {
    crate::folder::remove(path)?;
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Has git ignore `folder`, so that an agent's `git add -A` skips it even where the project forgets to.
pub(super) fn ignore_all(folder: &Path) -> io::Result<()> {
    match File::create_new(folder.join(".gitignore")) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(b"*\n"),
    }
}

/// The store from which pnpm filled `node_modules`, without its version.
fn pnpm_store(node_modules: &Path) -> Option<PathBuf> {
    // The file is YAML or JSON, depending on pnpm's version.
    let text = fs::read_to_string(node_modules.join(".modules.yaml")).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim_matches([' ', '"']) == "storeDir")?;
    Path::new(value.trim_matches([' ', '"', '\'', ','])).parent().map(Path::to_owned)
}
