//! Claude Code's plugins, as far as they hold agents and workflows.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::library::{Library, entries, file_name};

const MANIFEST: &str = ".claude-plugin/plugin.json";

pub(crate) struct Plugin {
    pub(crate) name: String,
    pub(crate) root: PathBuf,
    /// The folders and files that define its agents.
    pub(crate) agents: Vec<PathBuf>,
}

impl Plugin {
    fn at(root: &Path) -> Self {
        let manifest = read_json(&root.join(MANIFEST));
        let listed = one_or_many(&manifest["agents"]).iter().filter_map(Value::as_str);
        Self {
            name: manifest["name"].as_str().map_or_else(|| file_name(root), str::to_owned),
            root: root.to_owned(),
            agents: ["agents"].into_iter().chain(listed).map(|path| root.join(path)).collect(),
        }
    }

    /// The plugin whose `workflows/` folder holds `script`.
    pub(crate) fn holding(script: &Path) -> Option<Self> {
        // A plugin's script is often linked into `.claude/workflows/`.
        let script = script.canonicalize().ok()?;
        let root = script.ancestors().find(|folder| folder.ends_with("workflows"))?.parent()?;
        (!root.ends_with(".claude")).then(|| Self::at(root))
    }

    /// The plugins that are kept in the project, and then those of the user.
    pub(crate) fn all(library: &Library) -> Vec<Self> {
        let root = &library.place.root;
        let mut roots = Vec::from_iter(root.join(MANIFEST).is_file().then(|| root.clone()));
        roots.extend(entries(&root.join("plugins")));
        roots.extend(library.claude_dirs().flat_map(|dir| entries(&dir.join("plugins"))));
        let kept = roots.iter().filter(|root| root.is_dir()).map(|root| Self::at(root));
        kept.chain(library.user_claude_dir.iter().flat_map(|dir| Self::installed(dir))).collect()
    }

    /// Claude Code lists each plugin that it installed as `name@marketplace`.
    fn installed(user_claude_dir: &Path) -> Vec<Self> {
        let list = read_json(&user_claude_dir.join("plugins/installed_plugins.json"));
        let mut plugins = Vec::new();
        for (id, installs) in list["plugins"].as_object().into_iter().flatten() {
            let name = id.split_once('@').map_or(id.as_str(), |(name, _)| name);
            let roots =
                one_or_many(installs).iter().filter_map(|install| install["installPath"].as_str());
            plugins.extend(
                roots.map(|root| Self { name: name.to_owned(), ..Self::at(Path::new(root)) }),
            );
        }
        plugins
    }

    /// `name` without this plugin's prefix.
    pub(crate) fn unqualified<'a>(&self, name: &'a str) -> &'a str {
        name.split_once(':')
            .filter(|(plugin, _)| *plugin == self.name)
            .map_or(name, |(_, rest)| rest)
    }
}

/// Null for a file that is missing or is not JSON.
fn read_json(path: &Path) -> Value {
    let text = fs::read(path).ok().and_then(|bytes| muleteer_core::text::decode(&bytes).ok());
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
