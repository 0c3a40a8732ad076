//! The agent types and skills that a running step can ask for.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use muleteer_core::{AgentType, Fault, FaultKind};

use crate::agents::Agents;
use crate::library::file_name;
use crate::plugin::Plugin;
use crate::{Library, Skill, skills};

/// What the steps of one run share. Each folder is read once, when it is first needed.
pub struct Extensions {
    library: Library,
    own_plugin: Option<Plugin>,
    user_skills: Vec<PathBuf>,
    agents: Mutex<Agents>,
    skills: OnceLock<Vec<Skill>>,
}

impl Extensions {
    /// For a run of `script`. `user_skills` are the user's folders of skills besides Claude Code's.
    pub fn new(library: Library, script: Option<&Path>, user_skills: Vec<PathBuf>) -> Self {
        Self {
            agents: Mutex::new(Agents::new(library.clone())),
            library,
            own_plugin: script.and_then(Plugin::holding),
            user_skills,
            skills: OnceLock::new(),
        }
    }

    /// The agent type called `name`. The general-purpose one has no definition.
    pub fn agent(&self, name: &str) -> Result<Option<Arc<AgentType>>, Fault> {
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(agents.find(name, self.own_plugin.as_ref())?.agent)
    }

    /// Every skill, nearest first.
    pub fn skills(&self) -> &[Skill] {
        let own = self.own_plugin.as_ref();
        self.skills.get_or_init(|| skills::discover(&self.library, own, &self.user_skills))
    }

    /// The skill called `name`, or else the first with that name in a plugin or for its folder.
    pub fn skill(&self, name: &str) -> Result<&Skill, Fault> {
        let skills = self.skills();
        let is_close = |skill: &&Skill| {
            let (prefix, own_name) = skill.name.split_once(':').unwrap_or(("", &skill.name));
            let name = name.strip_prefix(&format!("{prefix}:")).unwrap_or(name);
            name == own_name || name == file_name(skill.folder())
        };
        let exact = skills.iter().find(|skill| skill.name == name);
        exact.or_else(|| skills.iter().find(is_close)).ok_or_else(|| {
            let listed = skills.iter().filter(|skill| skill.listed);
            Fault::new(FaultKind::Usage, format!("no skill is named `{name}`"))
                .hint(format!("put it in .claude/skills/{name}/SKILL.md"))
                .suggest(name, listed.map(|skill| skill.name.as_str()))
        })
    }
}
