//! Chooses the install commands for the manifests that have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use muleteer_core::Place;

use super::environment::Environment;
use super::manifest::{self, Manifest, Manifests, Section};
use super::{NODE_MODULES, layout, name, python};

const NPM: &str = "npm install --no-save --no-audit --no-fund --prefer-offline";
const PNPM: &str = "CI=true pnpm install --no-frozen-lockfile --prefer-offline";

/// The files that mark the top of a Node workspace, each with its program and command.
const NODE_MARKERS: [(&str, &str, &str); 9] = [
    ("pnpm-lock.yaml", "pnpm", PNPM),
    ("pnpm-workspace.yaml", "pnpm", PNPM),
    ("node_modules/.modules.yaml", "pnpm", PNPM),
    ("yarn.lock", "yarn", "yarn install"),
    ("bun.lock", "bun", "bun install"),
    ("bun.lockb", "bun", "bun install"),
    ("package-lock.json", "npm", NPM),
    ("npm-shrinkwrap.json", "npm", NPM),
    ("node_modules/.package-lock.json", "npm", NPM),
];
/// The extras and groups that a first install takes.
const TEST_SECTIONS: [&str; 4] = ["dev", "test", "testing", "tests"];
const NEW_ENVIRONMENT: &str = ".venv";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Install {
    /// The command's working directory, relative to the root.
    pub(super) folder: PathBuf,
    pub(super) command: String,
    /// The command updates an existing dependency folder, which is stale if the command fails.
    pub(super) updates: bool,
    /// The virtual environment that the command creates, relative to the root.
    pub(super) makes: Option<PathBuf>,
}

pub(super) struct InstallPlanner {
    pub(super) place: Place,
    pub(super) environment: Environment,
    /// The manifests of the last successful install.
    pub(super) before: Manifests,
    pub(super) now: Manifests,
}

impl InstallPlanner {
    pub(super) fn installs(&self) -> Vec<Install> {
        let mut installs = Vec::new();
        for install in self.changed().filter_map(|(path, _)| self.node(path)) {
            if !installs.contains(&install) {
                installs.push(install);
            }
        }
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for (path, manifest) in self.changed() {
            if let Some(owner) = self.python_owner(path) {
                by_owner.entry(owner).or_default().push((path, manifest));
            }
        }
        installs.extend(by_owner.iter().flat_map(|(owner, changed)| self.python(owner, changed)));
        installs
    }

    fn changed(&self) -> impl Iterator<Item = (&Path, &Manifest)> {
        let changed = self.now.iter().filter(|(path, now)| self.before.get(*path) != Some(now));
        changed.map(|(path, manifest)| (path.as_path(), manifest))
    }

    fn has(&self, folder: &Path, name: &str) -> bool {
        self.place.root.join(folder).join(name).exists()
    }

    fn is_main(&self, folder: &Path) -> bool {
        let Place { root, cwd } = &self.place;
        [root, cwd].contains(&&root.join(folder))
    }

    /// Whether a first install belongs in `folder`. Deeper ones are examples and fixtures.
    fn is_near_top(&self, folder: &Path) -> bool {
        self.is_main(folder) || folder.iter().count() == 1
    }

    fn node(&self, manifest: &Path) -> Option<Install> {
        let is_mark = NODE_MARKERS.iter().any(|(mark, ..)| *mark == name(manifest));
        let own = manifest.parent().filter(|_| is_mark || name(manifest) == "package.json")?;
        let marked = own.ancestors().find_map(|folder| {
            let (_, program, command) = NODE_MARKERS.iter().find(|it| self.has(folder, it.0))?;
            Some((folder, *program, *command))
        });
        let is_top = self.is_main(own) || self.has(own, NODE_MODULES);
        let (folder, program, command) = marked.or(is_top.then_some((own, "npm", NPM)))?;
        let updates = self.has(folder, NODE_MODULES);
        let is_needed = updates || self.is_near_top(folder);
        (is_needed && self.environment.has_program(program)).then(|| Install {
            folder: folder.to_owned(),
            command: command.to_owned(),
            updates,
            makes: None,
        })
    }

    /// The virtual environments that serve `folder`, as absolute paths.
    fn environments(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let root = &self.place.root;
        let own = layout::environments(root, folder).into_iter().map(|it| root.join(it));
        let active = self.is_main(folder).then(|| self.environment.active_environments());
        own.chain(active.into_iter().flatten()).filter(|it| it.starts_with(root)).collect()
    }

    fn uses_uv(&self, folder: &Path) -> bool {
        self.has(folder, "uv.lock") && self.environment.has_program("uv")
    }

    /// The folder whose virtual environments hold what `manifest` asks for.
    fn python_owner<'p>(&self, manifest: &'p Path) -> Option<&'p Path> {
        let own = manifest.parent()?;
        (manifest::is_python(manifest) || name(manifest) == "uv.lock").then_some(())?;
        let is_owner = |folder: &&Path| {
            !self.environments(folder).is_empty()
                || (self.uses_uv(folder) && self.is_near_top(folder))
        };
        own.ancestors().find(is_owner).or(self.is_main(own).then_some(own))
    }

    fn python(&self, folder: &Path, changed: &[(&Path, &Manifest)]) -> Vec<Install> {
        let mut environments = self.environments(folder);
        let (updates, usual) = (!environments.is_empty(), folder.join(NEW_ENVIRONMENT));
        let install = |command| Install {
            folder: folder.to_owned(),
            command,
            updates,
            makes: (!updates && self.is_main(folder)).then(|| usual.clone()),
        };
        let usual = self.place.root.join(&usual);
        let of_uv = self.place.root.join(folder).join(self.environment.uv_environment());
        let mut commands = Vec::new();
        if self.uses_uv(folder) && (environments.remove(&of_uv) || !updates) {
            commands.push(self.uv_sync(folder, changed));
        } else if !updates && self.environment.has_program("python3") {
            // Until now commands used the system's packages, and must go on finding them.
            let make = format!("python3 -m venv --system-site-packages {NEW_ENVIRONMENT}");
            commands.extend(self.pip(folder, &usual, changed).map(|it| format!("{make} && {it}")));
        }
        commands.extend(environments.iter().filter_map(|it| self.pip(folder, it, changed)));
        commands.into_iter().map(install).collect()
    }

    /// Without `--inexact`, uv would remove the extras that the user chose.
    fn uv_sync(&self, folder: &Path, changed: &[(&Path, &Manifest)]) -> String {
        let own = changed.iter().filter(|(path, _)| path.parent() == Some(folder));
        let sections = own.flat_map(|(path, manifest)| self.added(path, manifest));
        let flags = sections.filter_map(|(section, _)| match section {
            Section::Main => None,
            Section::Extra(extra) => Some(format!(" --extra={}", quoted(extra))),
            Section::Group(group) => Some(format!(" --group={}", quoted(group))),
        });
        let flags = String::from_iter(BTreeSet::from_iter(flags));
        format!("uv sync --inexact --all-packages{flags}")
    }

    /// Installs only what is new, since nothing says which extras the user chose.
    fn pip(
        &self,
        folder: &Path,
        environment: &Path,
        changed: &[(&Path, &Manifest)],
    ) -> Option<String> {
        let (root, exists) = (&self.place.root, environment.exists());
        let python = quoted(environment.join("bin/python"));
        let pip = if exists && !environment.join("bin/pip").exists() {
            format!("uv pip install --python {python}")
        } else {
            format!("{python} -m pip install")
        };
        let editables = python::editables(environment);
        let (mut packages, mut requirements) = (BTreeSet::new(), Vec::new());
        for &(path, manifest) in changed {
            let package = root.join(path.parent()?);
            let is_editable = editables.iter().any(|(_, source)| *source == package);
            let depth = path.strip_prefix(folder).ok()?.iter().count();
            if manifest::is_requirements_file(path) {
                let is_needed = depth <= 2;
                requirements.extend(is_needed.then(|| format!("-r {}", quoted(root.join(path)))));
            } else if manifest::is_python(path) && (is_editable || depth == 1) {
                let is_stale = match self.before.get(path) {
                    Some(before) => is_editable && before.digest != manifest.digest,
                    None => manifest.builds,
                };
                packages.extend(is_stale.then(|| quoted(package)));
                requirements.extend(self.added(path, manifest).map(|(_, text)| quoted(text)));
            }
        }
        // Without a network, fall back on the build tools that are already installed.
        let packages = packages.iter().map(|package| {
            format!("{{ {pip} -e {package} || {pip} --no-build-isolation -e {package}; }}")
        });
        let rest = (!requirements.is_empty()).then(|| format!("{pip} {}", requirements.join(" ")));
        Some(Vec::from_iter(packages.chain(rest)).join(" && ")).filter(|it| !it.is_empty())
    }

    fn added<'m>(
        &'m self,
        path: &Path,
        manifest: &'m Manifest,
    ) -> impl Iterator<Item = &'m (Section, String)> + use<'m> {
        let before = self.before.get(path);
        manifest.requirements.iter().filter(move |requirement| match (before, &requirement.0) {
            (Some(before), _) => !before.requirements.contains(requirement),
            (None, Section::Main) => true,
            (None, Section::Extra(name) | Section::Group(name)) => TEST_SECTIONS.contains(&&**name),
        })
    }
}

/// Quotes `word` for the shell.
fn quoted(word: impl AsRef<OsStr>) -> String {
    shlex::try_quote(&word.as_ref().to_string_lossy()).map_or("''".into(), Into::into)
}
