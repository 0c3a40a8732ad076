//! Claude Code's plugins, as far as they hold agents, workflows and skills.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::text;
use muleteer_os::{file_name, list_folder};
use serde_json::Value;

use super::Library;

const MANIFEST: &str = ".claude-plugin/plugin.json";

#[derive(Clone)]
pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
    /// The folders and files that define the plugin's agents.
    pub(super) agents: Vec<PathBuf>,
    /// The folders that hold the plugin's skills.
    pub(super) skills: Vec<PathBuf>,
    /// The user turned the plugin off in Claude Code, so its skills are not listed for a model.
    pub(super) disabled: bool,
}

impl Plugin {
    fn at(root: &Path) -> Self {
        let manifest = read_json(&root.join(MANIFEST));
        let places = |kind: &str| {
            let listed = one_or_many(&manifest[kind]).iter().filter_map(Value::as_str);
            [kind].into_iter().chain(listed).map(|path| root.join(path)).collect()
        };
        Self {
            name: manifest["name"].as_str().map_or_else(|| file_name(root), str::to_owned),
            root: root.to_owned(),
            agents: places("agents"),
            skills: places("skills"),
            disabled: false,
        }
    }

    /// The plugin whose `workflows/` folder holds `script`.
    pub fn holding(script: &Path) -> Option<Self> {
        // A plugin's script is often linked into `.claude/workflows/`.
        let script = script.canonicalize().ok()?;
        let root = script.ancestors().find(|folder| folder.ends_with("workflows"))?.parent()?;
        (!root.ends_with(".claude")).then(|| Self::at(root))
    }

    /// Where `name` may be, in order: the asking script's `own` plugin, then any that its prefix names.
    pub fn for_name(name: &str, own: Option<&Self>, library: &Library) -> Vec<Self> {
        let named = name.split_once(':').into_iter().flat_map(|(prefix, _)| {
            Self::all(library).into_iter().filter(move |plugin| plugin.name == prefix)
        });
        own.cloned().into_iter().chain(named).collect()
    }

    /// The plugins of `--plugin-dir`, then those kept in the project, then the user's.
    pub fn all(library: &Library) -> Vec<Self> {
        let root = &library.place.root;
        let mut roots: Vec<_> = library.plugin_dirs.iter().flat_map(|dir| roots_in(dir)).collect();
        roots.extend(root.join(MANIFEST).is_file().then(|| root.clone()));
        roots.extend(list_folder(&root.join("plugins")));
        roots.extend(library.claude_dirs().flat_map(|dir| list_folder(&dir.join("plugins"))));
        let kept = roots.iter().filter(|root| root.is_dir()).map(|root| Self::at(root));
        kept.chain(library.user_claude_dir.iter().flat_map(|dir| Self::installed(dir))).collect()
    }

    /// Claude Code lists each plugin that it installed as `name@marketplace`.
    fn installed(user_claude_dir: &Path) -> Vec<Self> {
        let list = read_json(&user_claude_dir.join("plugins/installed_plugins.json"));
        let settings = read_json(&user_claude_dir.join("settings.json"));
        let mut plugins = Vec::new();
        for (id, installs) in list["plugins"].as_object().into_iter().flatten() {
            let name = id.split_once('@').map_or(id.as_str(), |(name, _)| name);
            let disabled = settings["enabledPlugins"][id] == false;
            let roots =
                one_or_many(installs).iter().filter_map(|install| install["installPath"].as_str());
            plugins.extend(roots.map(|root| Self {
                name: name.to_owned(),
                disabled,
                ..Self::at(Path::new(root))
            }));
        }
        plugins
    }

    /// `name` without this plugin's prefix.
    pub fn unqualified<'a>(&self, name: &'a str) -> &'a str {
        name.split_once(':')
            .filter(|(plugin, _)| *plugin == self.name)
            .map_or(name, |(_, rest)| rest)
    }
}

/// `folder` if it is a plugin, and otherwise the plugins that it holds.
pub(super) fn roots_in(folder: &Path) -> Vec<PathBuf> {
    let is_plugin = |root: &PathBuf| {
        [MANIFEST, "agents", "skills", "workflows"].iter().any(|part| root.join(part).exists())
    };
    let folder = folder.to_owned();
    if is_plugin(&folder) {
        return vec![folder];
    }
    list_folder(&folder).into_iter().filter(is_plugin).collect()
}

/// Null for a file that is missing or is not JSON.
fn read_json(path: &Path) -> Value {
    let bytes = fs::File::open(path).and_then(text::bounded).ok();
    let text = bytes.and_then(|bytes| text::decode(&bytes).ok());
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
