//! Which tools exist, and which of them a step is offered.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use muleteer_core::{AgentType, ToolSpec, text};
use serde_json::Value;

use crate::job::Tool;
use crate::{bash, edit, read, search, write};

/// The tool through which a step with a schema gives its answer.
pub const STRUCTURED_OUTPUT: &str = "StructuredOutput";

static TOOLS: [&Tool; 7] = [
    &read::TOOL,
    &write::TOOL,
    &edit::TOOL,
    &bash::TOOL,
    &search::GREP,
    &search::FIND,
    &search::LS,
];

/// How many sets of specs are kept for sharing.
const SHARED_SETS: usize = 32;

/// The tool that goes by `name`, in pi or in Claude Code.
pub(crate) fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.into_iter().find(|tool| names(tool).any(|known| known.eq_ignore_ascii_case(name.trim())))
}

/// The specs for one step. Steps that are offered the same share one copy.
pub(crate) fn specs(
    agent: Option<&AgentType>,
    read_only: bool,
    schema: Option<&Value>,
) -> Arc<[ToolSpec]> {
    static SHARED: Mutex<VecDeque<Arc<[ToolSpec]>>> = Mutex::new(VecDeque::new());

    let offered = |tool: &&Tool| {
        // The gate holds a read-only step's shell to commands that only read.
        let only_writes = tool.mutates && tool.name != bash::TOOL.name;
        !(read_only && only_writes) && agent.is_none_or(|agent| allows(agent, tool))
    };
    let tools: Vec<&Tool> = TOOLS.into_iter().filter(offered).collect();
    let names = tools.iter().map(|tool| tool.name).chain(schema.map(|_| STRUCTURED_OUTPUT));
    let fits = |specs: &&Arc<[ToolSpec]>| {
        specs.iter().map(|spec| spec.name.as_str()).eq(names.clone())
            && specs.get(tools.len()).map(|answer| &answer.parameters) == schema
    };
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(specs) = shared.iter().find(fits) {
        return Arc::clone(specs);
    }

    let spec = |name: &str, description: &str, parameters| ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters,
    };
    let purpose = "Give your final answer. Call it once, when the work is done.";
    let answer = schema.map(|schema| spec(STRUCTURED_OUTPUT, purpose, schema.clone()));
    let specs = tools
        .iter()
        .map(|tool| spec(tool.name, tool.description, (tool.parameters)()))
        .chain(answer)
        .collect();
    shared.truncate(SHARED_SETS - 1);
    shared.push_front(Arc::clone(&specs));
    specs
}

/// What the user should know about the tools that an agent's file names.
pub fn warnings(agent: &AgentType) -> Vec<String> {
    let name = &agent.name;
    let listed = agent.tools.iter().flatten().filter_map(|entry| match split(entry) {
        ("*" | STRUCTURED_OUTPUT, _) => None,
        (tool, _) if find(tool).is_none() => {
            let nearest = text::nearest(tool, TOOLS.into_iter().flat_map(names));
            let guess = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
            Some(format!("agent `{name}` lists the tool `{tool}`, which nothing provides, and runs without it{guess}"))
        }
        _ => None,
    });
    listed.collect()
}

fn names(tool: &Tool) -> impl Iterator<Item = &'static str> {
    [tool.name].into_iter().chain(tool.aliases.iter().copied())
}

fn allows(agent: &AgentType, tool: &Tool) -> bool {
    let is_it = |name: &str| name == "*" || find(name).is_some_and(|found| found.name == tool.name);
    let is_listed = |entries: &[String]| entries.iter().any(|entry| is_it(split(entry).0));
    // A pattern bars only what it matches, which is for the gate to see.
    let mut barred = agent.disallowed_tools.iter().map(|entry| split(entry));
    agent.tools.as_deref().is_none_or(is_listed)
        && !barred.any(|(name, restricted)| !restricted && is_it(name))
}

/// The tool's name in an entry such as `Bash(git diff:*)`, and whether a pattern restricts it.
fn split(entry: &str) -> (&str, bool) {
    match entry.split_once('(') {
        Some((name, pattern)) => (name.trim(), pattern.trim() != "*)"),
        None => (entry.trim(), false),
    }
}

/// Muleteer's name for the tool that an agent's file or a marker calls `name`.
pub fn own_name(name: &str) -> &str {
    let name = name.split('(').next().unwrap_or(name).trim();
    find(name).map_or(name, |tool| tool.name)
}
