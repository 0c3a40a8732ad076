//! Which tools and skills a step gets, and warnings about those that it names and will not get.

use std::collections::BTreeSet;
use std::sync::Arc;

use muleteer_config::{Search, Skill};
use muleteer_contract::DELIVERY_TOOL;
use muleteer_core::{AgentType, Policy, Secrets, StepSpec, text};
use muleteer_gate::{Action, Gate};

use crate::catalog::{self, FILE_AND_SHELL_TOOLS, OTHER_TOOLS};
use crate::mcp::{self, RemoteTool, Server};
use crate::tool::Tool;
use crate::web::{fetch, search};
use crate::{ToolResources, bash, skill, spawn};

/// A prompt may quote any amount of code that names tools.
const MAX_PROMPT_WARNINGS: usize = 5;

/// Something that a step names and will not get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolWarning {
    /// One cause always has the same text, so that a run can show it once.
    pub text: String,
    /// Whether an agent's file or the settings ask for the missing thing, and not only a prompt.
    pub is_certain: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ToolOffer<'a> {
    pub(crate) resources: &'a ToolResources,
    pub(crate) step: &'a StepSpec,
    pub(crate) policy: &'a Policy,
}

impl<'a> ToolOffer<'a> {
    pub(crate) fn tools(self) -> Vec<&'static Tool> {
        catalog::all().filter(|tool| self.has(tool)).collect()
    }

    pub(crate) fn remote_tools(self) -> Vec<Arc<RemoteTool>> {
        let fits = |tool: &&Arc<RemoteTool>| {
            !(tool.mutates && self.is_read_only())
                && (self.policy.network || !tool.uses_network)
                && self.permits(|entry| covers(entry, &tool.spec.name), true)
        };
        self.resources.servers.iter().flat_map(Server::tools).filter(fits).cloned().collect()
    }

    /// Whether the step may get a tool of `server`.
    pub(crate) fn needs(self, server: &Server) -> bool {
        let lists = |agent: &AgentType| {
            let touches = |entry: &String| server.owns(entry) || covers(entry, &server.name);
            agent.tools.as_ref().is_none_or(|tools| tools.iter().any(touches))
        };
        let is_whole = |entry: &str| covers(entry, &format!("{}__", server.name));
        let searches =
            self.search_tool().is_some_and(|tool| server.owns(tool)) && self.has(&search::TOOL);
        let is_reachable = self.policy.network || server.is_local();
        searches
            || (is_reachable && self.step.agents().all(lists) && !self.disallows(is_whole, true))
    }

    /// The system prompt's part on groups, skills and missing tools.
    pub(crate) fn guidance(self, gate: &Gate, secrets: &Secrets) -> String {
        let may_load = |skill: &&Skill| {
            gate.decide(&Action::Load { skill: &skill.name, path: &skill.path }).is_ok()
        };
        let ToolResources { extensions, groups, .. } = self.resources;
        let loaded: Vec<&Skill> =
            self.preloads().flat_map(|name| extensions.skill(name)).filter(may_load).collect();
        let mut sections: Vec<_> =
            loaded.iter().map(|skill| skill::instructions(skill, "")).collect();
        if self.has(&skill::TOOL) {
            let others =
                extensions.skills().iter().filter(|skill| skill.listed && !loaded.contains(skill));
            let others: Vec<&Skill> = others.collect();
            sections.extend((!others.is_empty()).then(|| skill::listing(&others, secrets)));
        }
        if self.has(&spawn::TOOL) && !groups.is_empty() {
            let names: Vec<_> = groups.keys().map(|name| name.escape_debug().to_string()).collect();
            sections.push(format!(
                "Groups for spawn: {}. Pass `group` only if the task asks for one by name or as #name.",
                names.join(", ")
            ));
        }
        let named = self.listed().chain(self.mentioned());
        let missing: BTreeSet<&str> =
            named.filter(|name| self.unavailable(name).is_some()).collect();
        if !missing.is_empty() {
            sections.push(format!(
                "These tools are not available: {}. If you need one, say so, and never invent what it would give.",
                Vec::from_iter(missing).join(", ")
            ));
        }
        sections.join("\n\n")
    }

    pub(crate) fn warnings(self) -> Vec<ToolWarning> {
        // A contract narrows the general-purpose agent to one that has no name.
        let name =
            self.step.agent.as_ref().map(|agent| &agent.name).filter(|name| !name.is_empty());
        let lister = || name.map_or("a contract".to_owned(), |name| format!("agent `{name}`"));
        let listed = self.listed().filter_map(|tool| {
            let why = self.unavailable(tool)?;
            Some(format!(
                "{} lists the tool `{tool}`, which nothing provides, and cannot use it{why}",
                lister()
            ))
        });
        let skills = self.preloads().filter_map(|name| self.resources.extensions.skill(name).err());
        let skills = skills.map(|fault| {
            format!(
                "{fault}, so it is not preloaded; {}",
                fault.hint.as_deref().unwrap_or_default()
            )
        });
        let mentioned = self.mentioned().filter_map(|tool| {
            Some(format!(
                "a prompt names the tool `{tool}`, which nothing provides{}",
                self.unavailable(tool)?
            ))
        });
        let servers = self.resources.servers.iter().filter(|server| self.needs(server));
        let servers = servers
            .filter_map(|server| Some(format!("{}; steps run without it", server.start_error()?)));

        let certain = listed.chain(skills).map(|text| ToolWarning { text, is_certain: true });
        certain
            .chain(mentioned.chain(servers).map(|text| ToolWarning { text, is_certain: false }))
            .collect()
    }

    fn has(self, tool: &Tool) -> bool {
        let matches = |entry: &str| {
            entry == "*" || catalog::find(entry).is_some_and(|it| it.name == tool.name)
        };
        let is_usable = || match tool.name {
            // The gate holds a read-only step's shell to commands that only read.
            name if name == bash::TOOL.name => true,
            name if name == spawn::TOOL.name => self.step.parent.is_none(),
            name if name == skill::TOOL.name => {
                self.resources.extensions.skills().iter().any(|skill| skill.listed)
            }
            _ => !(tool.mutates && self.is_read_only()) && self.web_obstacle(tool).is_none(),
        };
        // What the project denies of files and commands is left for the gate to explain.
        self.permits(matches, !FILE_AND_SHELL_TOOLS.iter().any(|local| local.name == tool.name))
            && is_usable()
    }

    /// Why a tool for the web cannot work.
    fn web_obstacle(self, tool: &Tool) -> Option<String> {
        let searches = tool.name == search::TOOL.name;
        if (searches || tool.name == fetch::TOOL.name) && !self.policy.network {
            return Some(format!("the policy `{}` has no network", self.policy.name));
        }
        match Some(&self.resources.search).filter(|_| searches)? {
            Ok(_) => self.resources.servers.unavailable(self.search_tool()?),
            Err(why) => Some(why.clone()),
        }
    }

    /// If nothing provides the tool `name`, the end of a sentence that says so.
    fn unavailable(self, name: &str) -> Option<String> {
        let why = match catalog::find(name) {
            Some(tool) => self.web_obstacle(tool)?,
            None if matches!(name, "*" | "mcp__*" | DELIVERY_TOOL) => return None,
            None if name.starts_with(mcp::PREFIX) => self.resources.servers.unavailable(name)?,
            None => {
                let nearest = text::nearest(name, catalog::all().flat_map(catalog::names));
                return Some(
                    nearest
                        .map(|nearest| format!("; did you mean `{nearest}`?"))
                        .unwrap_or_default(),
                );
            }
        };
        Some(format!(": {why}"))
    }

    /// The tools that the agent's file lists.
    fn listed(self) -> impl Iterator<Item = &'a str> {
        let entries = self.step.agent.iter().flat_map(|agent| agent.tools.iter().flatten());
        entries.map(|entry| split(entry).0)
    }

    /// The tools that the prompt names, of those whose names are not ordinary words.
    fn mentioned(self) -> impl Iterator<Item = &'a str> {
        let prompt = &self.step.prompt;
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let starts =
            ["Web", "web_", mcp::PREFIX].into_iter().flat_map(|start| prompt.match_indices(start));
        let words = (starts.filter(|&(at, _)| !prompt[..at].ends_with(is_in_name)))
            .filter_map(|(at, _)| prompt[at..].split(|c| !is_in_name(c)).next())
            .map(|word| word.trim_end_matches('_'));
        let is_tool = |word: &&str| {
            word.starts_with(mcp::PREFIX)
                || OTHER_TOOLS.into_iter().flat_map(catalog::names).any(|name| name == *word)
        };
        words.filter(is_tool).collect::<BTreeSet<_>>().into_iter().take(MAX_PROMPT_WARNINGS)
    }

    fn preloads(self) -> impl Iterator<Item = &'a str> {
        let own = self.step.agent.iter().flat_map(|agent| &agent.skills);
        let mut seen = BTreeSet::new();
        self.resources
            .skills
            .iter()
            .chain(own)
            .map(String::as_str)
            .filter(move |name| seen.insert(*name))
    }

    fn search_tool(self) -> Option<&'a str> {
        match &self.resources.search {
            Ok(Search::Mcp { tool }) => Some(tool),
            _ => None,
        }
    }

    fn is_read_only(self) -> bool {
        self.policy.read_only || self.step.agents().any(|agent| agent.read_only)
    }

    /// Whether the step's agent and its parent's both list a tool, and nothing disallows it.
    fn permits(self, matches: impl Fn(&str) -> bool, with_project_rules: bool) -> bool {
        let lists = |entries: &Vec<String>| entries.iter().any(|entry| matches(split(entry).0));
        self.step.agents().all(|agent| agent.tools.as_ref().is_none_or(lists))
            && !self.disallows(&matches, with_project_rules)
    }

    /// An entry with a pattern, such as `Bash(rm:*)`, leaves the tool on offer. The gate enforces it.
    fn disallows(self, matches: impl Fn(&str) -> bool, with_project_rules: bool) -> bool {
        let own = self.step.agents().flat_map(|agent| &agent.disallowed_tools);
        let mut entries = own
            .chain(self.policy.deny.iter().filter(|_| with_project_rules))
            .map(|entry| split(entry));
        entries.any(|(name, restricted)| !restricted && matches(name))
    }
}

/// Whether `entry` names the MCP tool `name`: in full, by its server, or with a `*` at the end.
fn covers(entry: &str, name: &str) -> bool {
    match entry.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => mcp::is_under(name, entry),
    }
}

/// The tool's name in an entry such as `Bash(git diff:*)`, and whether a pattern restricts it.
fn split(entry: &str) -> (&str, bool) {
    match entry.split_once('(') {
        Some((name, pattern)) => (name.trim(), pattern.trim() != "*)"),
        None => (entry.trim(), false),
    }
}
