//! What one step's contract takes away from its policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_os::resolve_or_keep;
use muleteer_sandbox::Placeholders;

use crate::paths::Paths;
use crate::{Denial, Gate};

/// The files that a step may touch. Paths are absolute, and a folder stands for its tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// If present, all that the step may write outside the temporary folders.
    pub owned: Option<Vec<PathBuf>>,
    /// The paths in `owned` that are files, even if they do not exist yet.
    pub files: Vec<PathBuf>,
    /// `owned` applies to commands as well as to file tools.
    pub binds_commands: bool,
    /// If present, all that the step may read besides the temporary folders and the system's.
    pub readable: Option<Vec<PathBuf>>,
}

impl Gate {
    /// Narrows the gate to `bounds`.
    #[must_use]
    pub fn within(mut self, mut bounds: Bounds) -> Self {
        for path in
            bounds.owned.iter_mut().chain(&mut bounds.readable).flatten().chain(&mut bounds.files)
        {
            *path = resolve_or_keep(path);
        }
        if let Some(listed) = &bounds.readable {
            let mut paths = Paths::new(self.scope().clone(), &self.policy);
            let inside = |paths: &[PathBuf], folders: &[PathBuf]| -> Vec<PathBuf> {
                paths
                    .iter()
                    .filter(|path| folders.iter().any(|folder| path.starts_with(folder)))
                    .cloned()
                    .collect()
            };
            let shared = paths
                .readable
                .as_ref()
                .map(|allowed| [inside(listed, allowed), inside(allowed, listed)].concat());
            let always = paths.read_grants.iter().chain(&paths.scope.temp).cloned();
            paths.readable =
                Some(shared.unwrap_or_else(|| listed.clone()).into_iter().chain(always).collect());
            self.paths = Arc::new(paths);
        }
        self.bounds = Arc::new(bounds);
        self
    }

    /// The owned paths, if they apply to commands, without any that the policy forbids writing.
    pub(crate) fn owned_by_commands(&self) -> Option<impl Iterator<Item = &PathBuf>> {
        let owned = self.bounds.owned.as_ref().filter(|_| self.bounds.binds_commands)?;
        Some(owned.iter().filter(|path| !self.read_only && self.paths.check_write(path).is_ok()))
    }

    /// The step's own paths, if the sandbox grants them one by one.
    fn granted_by_name(&self) -> impl Iterator<Item = &PathBuf> {
        let Bounds { owned, files, binds_commands, readable } = &*self.bounds;
        let applies =
            !self.read_only && ((*binds_commands && owned.is_some()) || readable.is_some());
        owned
            .as_ref()
            .unwrap_or(files)
            .iter()
            .filter(move |path| applies && self.paths.check_write(path).is_ok())
    }

    /// Whether the sandbox grants this very file, so that replacing it would lose the grant.
    pub fn grants_by_name(&self, path: &Path) -> bool {
        self.granted_by_name().any(|own| own == path)
    }

    /// The files that [`reserve`](Self::reserve) would create.
    pub fn missing_files(&self) -> Vec<PathBuf> {
        let files =
            self.bounds.files.iter().filter(|file| self.grants_by_name(file) && !file.exists());
        files.cloned().collect()
    }

    /// Creates the owned paths that are missing, since the sandbox can grant only what exists.
    pub fn reserve(&self) -> Placeholders {
        Placeholders::create(self.granted_by_name(), &self.bounds.files)
    }

    /// Refuses a change to `real` unless the step owns it. `leads_in` also allows the folders on the way.
    pub(crate) fn check_owned(&self, real: &Path, leads_in: bool) -> Result<(), Denial> {
        let Some(owned) = &self.bounds.owned else { return Ok(()) };
        let scope = self.scope();
        let is_scratch = scope.temp.iter().any(|temp| {
            real.starts_with(temp)
                && (!real.starts_with(&scope.root) || temp.starts_with(&scope.root))
        });
        if is_scratch
            || owned.iter().any(|own| real.starts_with(own) || (leads_in && own.starts_with(real)))
        {
            return Ok(());
        }
        let names: Vec<_> = owned
            .iter()
            .map(|own| own.strip_prefix(&scope.root).unwrap_or(own).to_string_lossy())
            .collect();
        let advice = match names.as_slice() {
            [] => "write only in the temporary folder".to_owned(),
            names => format!("write only {}, or in the temporary folder", names.join(", ")),
        };
        Err(Denial::new("not_owned", format!("this step does not own {}", real.display()), advice))
    }
}
