//! What a worktree takes from the project, and where it goes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Weak;

use muleteer_core::Fault;

use super::copy::Copier;
use super::environment::Environment;
use super::moves::Moves;
use super::{OWN_FOLDER, is_beyond_link, python};
use crate::cannot;

/// The path of each original, by the path of its copy from the worktree's root.
#[derive(Debug, Default)]
pub(super) struct Originals(pub(super) BTreeMap<PathBuf, PathBuf>);

impl Originals {
    /// The active virtual environments. One that is outside `project` goes into Muleteer's own folder.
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

    /// From the project and these originals, to the worktree at `root`.
    pub(super) fn moves(&self, project: &Path, root: &Path) -> Moves {
        let mut moves = Moves::default();
        moves.add(project, root);
        for (copy, original) in &self.0 {
            if *original != project.join(copy) {
                moves.add(original, &root.join(copy));
            }
            for alias in python::aliases(original) {
                moves.add(&alias, &root.join(copy));
            }
        }
        moves
    }

    /// Copies them to `root`, in the place of whatever is there. It stops once `wanted` is dropped.
    pub(super) fn copy(
        &self,
        root: &Path,
        mut moves: Moves,
        environment: &Environment,
        wanted: Weak<()>,
    ) -> Result<(), Fault> {
        let stores = self.0.values().filter_map(|original| pnpm_store(original));
        stores.zip(environment.pnpm_store().iter().cycle()).for_each(|(it, to)| moves.add(&it, to));
        let copier = Copier { moves, wanted };
        for (name, original) in self.0.iter().filter(|(name, _)| !is_beyond_link(root, name)) {
            let copy = root.join(name);
            make_room(&copy).map_err(cannot("replace", &copy))?;
            copier.copy(original, &copy)?;
            if copy.is_dir() && !copy.is_symlink() {
                ignore_all(&copy).map_err(cannot("write in", &copy))?;
            }
            python::keep_fresh(original, &copier.moves);
        }
        Ok(())
    }
}

/// Removes what is at `path`, following no link, and makes the folders above it.
pub(super) fn make_room(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all),
    }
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
    // The file is YAML or JSON, by the version.
    let text = fs::read_to_string(node_modules.join(".modules.yaml")).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim_matches([' ', '"']) == "storeDir")?;
    Path::new(value.trim_matches([' ', '"', '\'', ','])).parent().map(Path::to_owned)
}
