//! Internal to Muleteer: the decision that every tool call passes.
//!
//! The gate judges where a path really leads, and denies what it cannot judge.

mod resolve;
pub mod sandbox;

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub use resolve::resolve;

/// What a tool call is about to do. Paths are absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Read a file, or list or search a folder.
    Read(&'a Path),
    /// Create or change a file.
    Write(&'a Path),
    /// Run a shell command.
    Run(&'a str),
}

/// Where a step may write. Of the folders that hold a path, the innermost decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The project, or the step's worktree.
    pub root: PathBuf,
    /// The temporary folders.
    pub temp: Vec<PathBuf>,
    /// Not writable even inside `root` or `temp`: Muleteer's own state, and the checkout that a
    /// worktree or a scratch copy stands in for.
    pub protected: Vec<PathBuf>,
    /// The step may change nothing.
    pub read_only: bool,
}

/// Decides what one step may do.
#[derive(Clone, Debug)]
pub struct Gate {
    scope: Scope,
}

/// Why an action is refused. Its text tells the model what to do instead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Denial {
    /// The step may change nothing, and a command could.
    ReadOnly,
    /// A write leads to `path`, which is neither in `root` nor in a temporary folder.
    Outside { path: PathBuf, root: PathBuf },
    /// A write leads to `path`, in a protected folder. The step works in `root`.
    Protected { path: PathBuf, root: PathBuf },
    /// A read leads to the private state of a process, which may hold keys.
    Private(PathBuf),
    /// Where `path` leads could not be found out.
    Unresolved { path: PathBuf, cause: io::ErrorKind },
}

impl Gate {
    /// Resolves the folders of `scope` once, so that no link made later can move them.
    pub fn new(mut scope: Scope) -> Self {
        for folder in
            [&mut scope.root].into_iter().chain(&mut scope.temp).chain(&mut scope.protected)
        {
            if let Ok(real) = resolve(folder) {
                *folder = real;
            }
        }
        Self { scope }
    }

    /// The same gate, for a step that may change nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { scope: Scope { read_only: true, ..self.scope } }
    }

    /// Its scope, with links resolved.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// What the sandbox must hold this step's commands to. Absent under a policy with no sandbox.
    pub fn confinement(&self) -> Option<sandbox::Confinement> {
        let Scope { root, temp, protected, .. } = self.scope.clone();
        let writable = temp.into_iter().chain([root.clone()]).collect();
        Some(sandbox::Confinement {
            root,
            writable,
            develops: true,
            frozen: protected,
            network: true,
            ..Default::default()
        })
    }

    /// Allows `action`, or says why not.
    pub fn decide(&self, action: &Action<'_>) -> Result<(), Denial> {
        let resolve = |path: &Path| {
            resolve(path)
                .map_err(|error| Denial::Unresolved { path: path.into(), cause: error.kind() })
        };
        match *action {
            Action::Write(_) | Action::Run(_) if self.scope.read_only => Err(Denial::ReadOnly),
            Action::Write(path) => self.decide_write(resolve(path)?),
            Action::Run(_) => Ok(()),
            Action::Read(path) => {
                let path = resolve(path)?;
                if self.hides(&path) { Err(Denial::Private(path)) } else { Ok(()) }
            }
        }
    }

    /// Whether a search must skip `path`, which has no link in it. It does no I/O.
    pub fn hides(&self, path: &Path) -> bool {
        let entry = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
        entry.is_some_and(|name| {
            name == "kcore" || name.as_encoded_bytes().iter().all(u8::is_ascii_digit)
        })
    }

    fn decide_write(&self, path: PathBuf) -> Result<(), Denial> {
        let Scope { root, temp, protected, .. } = &self.scope;
        // An empty path is a prefix of every other, so only an absolute folder counts.
        let depth = |folder: &PathBuf| {
            (folder.is_absolute() && path.starts_with(folder)).then(|| folder.iter().count())
        };
        let writable = temp.iter().chain([root]).filter_map(depth).max();
        match protected.iter().filter_map(depth).max() {
            barred if writable > barred => Ok(()),
            Some(_) => Err(Denial::Protected { path, root: root.clone() }),
            None => Err(Denial::Outside { path, root: root.clone() }),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadOnly => write!(
                f,
                "this step is read-only; say in your answer what should be changed or run"
            ),
            Self::Outside { path, root } => write!(
                f,
                "{} is outside the project; write inside {} or the temporary folder",
                path.display(),
                root.display()
            ),
            Self::Protected { path, root } => write!(
                f,
                "{} is protected, as Muleteer's own state or another checkout; write this step's files inside {}",
                path.display(),
                root.display()
            ),
            Self::Private(path) => {
                write!(
                    f,
                    "{} is the private state of a process and may hold keys; do without it",
                    path.display()
                )
            }
            Self::Unresolved { path, cause } => {
                write!(f, "cannot tell where {} leads ({cause}); use another path", path.display())
            }
        }
    }
}

impl std::error::Error for Denial {}

#[cfg(test)]
mod tests;
