//! One Markdown file that defines an agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::AgentType;

use super::front_matter::FrontMatter;
use super::{AgentDefinition, parse_effort, parse_model};

pub(super) struct AgentFile {
    /// The path to show in messages.
    pub(super) path: PathBuf,
    pub(super) name: Option<String>,
    front: FrontMatter,
    prompt: String,
}

impl AgentFile {
    pub(super) fn read(path: &Path, shown: &Path) -> Option<Self> {
        let (front, prompt) = FrontMatter::read(path)?;
        Some(Self { path: shown.to_owned(), name: front.text("name"), front, prompt })
    }

    /// The definition that a script gets when it asks for this file as `name`.
    pub(super) fn define(&self, name: &str) -> AgentDefinition {
        let front = &self.front;
        let mut warnings = Vec::new();
        let turns = |text: &str| text.parse().ok().filter(|&turns| turns > 0);
        let agent = AgentType {
            name: name.to_owned(),
            prompt: self.prompt.clone(),
            tools: front.list("tools").filter(|tools| !means_all(tools)),
            disallowed_tools: front.list("disallowedTools").unwrap_or_default(),
            read_only: false,
            model: front.text("model").as_deref().and_then(parse_model),
            effort: self.parsed(
                "effort",
                "low, medium, high, xhigh or max",
                parse_effort,
                &mut warnings,
            ),
            max_turns: self.parsed("maxTurns", "a whole number above 0", turns, &mut warnings),
            skills: front.list("skills").unwrap_or_default(),
        };
        AgentDefinition {
            agent: Some(Arc::new(agent)),
            isolation: front.text("isolation"),
            warnings,
        }
    }

    fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: fn(&str) -> Option<T>,
        warnings: &mut Vec<String>,
    ) -> Option<T> {
        let text = self.front.text(key)?;
        let value = parse(&text);
        if value.is_none() {
            warnings.push(format!(
                "{}: `{key}: {text}` is ignored; it should be {expected}",
                self.path.display()
            ));
        }
        value
    }
}

fn means_all(tools: &[String]) -> bool {
    tools.iter().any(|tool| tool == "*")
        || tools.first().is_some_and(|tool| tool.eq_ignore_ascii_case("all"))
}
