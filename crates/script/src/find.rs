//! Finds workflows by name or path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muleteer_config::{Library, Plugin};
use muleteer_core::{Fault, FaultDetail, FaultKind};
use muleteer_os::{file_name, file_stem, list_folder};

use crate::load::{self, Workflow};

/// Finds and loads the workflows of a [`Library`].
#[derive(Clone, Copy, Debug)]
pub struct Workflows<'a> {
    library: &'a Library,
}

impl<'a> Workflows<'a> {
    pub fn of(library: &'a Library) -> Self {
        Self { library }
    }

    /// Loads the script with this name, or at this path from the working directory.
    ///
    /// Each `.claude/workflows/` from the working directory up to the root, and then the user's,
    /// is searched by `meta.name` and then by file name. So is the plugin in `plugin:name`.
    ///
    /// # Errors
    /// There is no such script, or it is not a valid one. Other scripts may be broken.
    pub fn find(&self, path_or_name: &str) -> Result<Workflow, Fault> {
        self.find_for(path_or_name, None)
    }

    /// Every script that [`Self::find`] finds by name. A broken script is listed under its file's name.
    pub fn all(&self) -> BTreeMap<String, Result<Workflow, Fault>> {
        let own = self.library.claude_dirs().map(|dir| (String::new(), dir));
        let plugins =
            Plugin::all(self.library).into_iter().map(|it| (format!("{}:", it.name), it.root));
        let mut found = BTreeMap::new();
        for (prefix, folder) in own.chain(plugins) {
            for path in scripts_in(&folder.join("workflows")) {
                let loaded = self.load(&path);
                let name = loaded.as_ref().map_or(file_stem(&path), |it| it.meta.name.clone());
                found.entry(format!("{prefix}{name}")).or_insert(loaded);
            }
        }
        found
    }

    /// Whether the file at `path`, which is absolute and may be gone, defines a workflow or an agent.
    pub fn is_definition(&self, path: &Path) -> bool {
        let plugins = Plugin::all(self.library).into_iter().map(|plugin| plugin.root);
        let mut folders = (self.library.claude_dirs().chain(plugins))
            .flat_map(|folder| ["workflows", "agents"].map(|name| folder.join(name)));
        folders.any(|folder| path.starts_with(folder.canonicalize().unwrap_or(folder)))
            || (is_script(path) && load::apparent_name(path).is_some() && self.load(path).is_ok())
    }

    /// Like [`Self::find`], but also searches `plugin`, to which the calling script belongs.
    pub(crate) fn find_for(
        &self,
        wanted: &str,
        plugin: Option<&Plugin>,
    ) -> Result<Workflow, Fault> {
        let path = self.library.cwd().join(wanted);
        let is_path = wanted.contains('/');
        if (is_path || is_script(&path)) && path.exists() {
            return self.load(&path);
        }
        let mut known = Vec::new();
        for dir in self.library.claude_dirs() {
            if let Some(found) = self.find_in(&dir.join("workflows"), wanted, &mut known) {
                return found;
            }
        }
        for plugin in Plugin::for_name(wanted, plugin, self.library) {
            let (folder, mut names) = (plugin.root.join("workflows"), Vec::new());
            if let Some(found) = self.find_in(&folder, plugin.unqualified(wanted), &mut names) {
                return found;
            }
            known.extend(names.iter().map(|name| format!("{}:{name}", plugin.name)));
        }
        if is_path || path.is_file() {
            return self.load(&path);
        }
        if is_script(&path) {
            known.extend(scripts_in(self.library.cwd()).iter().map(|script| file_name(script)));
        }
        known.sort();
        known.dedup();
        Err(Fault::new(FaultKind::Usage, format!("no workflow is named `{wanted}`"))
            .hint("give the path of a script, or put one in .claude/workflows/")
            .suggest(wanted, known.iter().map(String::as_str)))
    }

    /// Looks in one folder, and adds the names of what else it holds to `known`.
    fn find_in(
        &self,
        folder: &Path,
        name: &str,
        known: &mut Vec<String>,
    ) -> Option<Result<Workflow, Fault>> {
        let has_file_name = |path: &Path| file_stem(path) == name || file_name(path) == name;
        let mut scripts = scripts_in(folder);
        // The two names usually agree, and then only one script is loaded.
        scripts.sort_by_key(|path| !has_file_name(path));
        let (mut broken, mut by_file_name) = (None, None);
        for path in scripts {
            let loaded = self.load(&path);
            let declared = match &loaded {
                Ok(workflow) => Some(workflow.meta.name.clone()),
                Err(_) => load::apparent_name(&path),
            };
            match (declared.as_deref() == Some(name), loaded) {
                (true, Ok(workflow)) => return Some(Ok(workflow)),
                (true, failed) => broken = broken.or(Some(failed)),
                (false, loaded) if has_file_name(&path) => {
                    by_file_name = by_file_name.or(Some(loaded))
                }
                (false, _) => known.push(declared.unwrap_or_else(|| file_stem(&path))),
            }
        }
        broken.or(by_file_name)
    }

    /// Loads the script at an absolute path.
    pub(crate) fn load(&self, path: &Path) -> Result<Workflow, Fault> {
        let path: PathBuf = path.components().collect();
        if !path.exists() {
            return Err(self.not_found(&path));
        }
        Workflow::load(&path, self.library.relative(&path))
    }

    fn not_found(&self, path: &Path) -> Fault {
        let siblings = path.parent().map(scripts_in).unwrap_or_default();
        let stems: Vec<String> = siblings.iter().map(|sibling| file_stem(sibling)).collect();
        let nearest =
            muleteer_core::text::nearest(&file_stem(path), stems.iter().map(String::as_str));
        let hint =
            match siblings.iter().find(|sibling| Some(file_stem(sibling).as_str()) == nearest) {
                Some(sibling) => {
                    format!("did you mean `{}`?", self.library.relative(sibling).display())
                }
                None => format!(
                    "check the path; a relative one starts from {}",
                    self.library.cwd().display()
                ),
            };
        let message =
            format!("workflow script file not found: {}", self.library.relative(path).display());
        Fault::new(FaultKind::Usage, message).detail(FaultDetail::ScriptNotFound).hint(hint)
    }
}

fn scripts_in(folder: &Path) -> Vec<PathBuf> {
    list_folder(folder).into_iter().filter(|path| is_script(path) && path.is_file()).collect()
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "js" || extension == "mjs")
}
