//! The `skill` tool, and how skills are put to a model.

use std::fmt::Write as _;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_config::Skill;
use muleteer_core::ToolOutput;
use muleteer_gate::Action;
use serde_json::json;

use crate::arguments::Arguments;
use crate::bound::{bounded, one_line};
use crate::job::{Context, Job, Result, Tool, advice};

const MAX_DESCRIPTION: usize = 250;
/// Every turn pays for the list. Past this many bytes it has names alone.
const MAX_DESCRIBED: usize = 8 << 10;

pub(crate) static TOOL: Tool = Tool {
    name: "skill",
    aliases: &[],
    description: "Load the instructions of a listed skill.",
    parameters: || {
        json!({ "type": "object", "required": ["name"], "properties": {
            "name": { "type": "string" },
            "args": { "type": "string" },
        }})
    },
    mutates: false,
    parse,
};

struct Load {
    skill: Skill,
    args: String,
}

fn parse(arguments: Arguments<'_>, context: &Context) -> Result<Box<dyn Job>> {
    let name = arguments.text(&["name", "skill", "command"])?;
    let found = context.supplies.extensions.skill(name.trim().trim_start_matches('/'));
    let skill = found.map_err(|fault| advice(&fault))?;
    if !skill.listed {
        return Err(format!("Only the user may load `{}`. Do without it.", skill.name));
    }
    let args = arguments.optional_text(&["args"])?.unwrap_or_default().into_owned();
    Ok(Box::new(Load { skill: skill.clone(), args }))
}

#[async_trait]
impl Job for Load {
    fn action(&self) -> Action<'_> {
        Action::Load { skill: &self.skill.name, path: &self.skill.path }
    }

    fn subject(&self) -> &str {
        &self.skill.name
    }

    async fn run(self: Box<Self>, context: Arc<Context>) -> Result<ToolOutput> {
        Ok(ToolOutput::text(bounded(instructions(&self.skill, &self.args), &context)))
    }
}

/// The whole of `skill`.
pub(crate) fn instructions(skill: &Skill, args: &str) -> String {
    let (name, folder) = (&skill.name, skill.folder().display());
    let body = skill.body.replace("$ARGUMENTS", args);
    format!("Skill `{name}`. Its relative paths start from {folder}.\n\n{body}")
}

/// The names of `skills`, and what each is for.
pub(crate) fn listing(skills: &[&Skill]) -> String {
    let mut list = "When one of these skills fits your task, load it first:".to_owned();
    for skill in skills {
        let _ = write!(list, "\n- {}", one_line(&skill.name, 100));
        if list.len() < MAX_DESCRIBED && !skill.description.is_empty() {
            let _ = write!(list, ": {}", one_line(&skill.description, MAX_DESCRIPTION));
        }
    }
    list
}
