//! Internal to Muleteer: the decision that every tool call passes.
//!
//! The gate judges where a path really leads and what a command really runs, and denies what it
//! cannot judge. What no parser can see, such as an interpreter's one-liner, is for the sandbox.

mod action;
mod bounds;
mod command;
mod confinement;
pub mod corpus;
mod denial;
mod names;
mod network;
mod paths;
mod permissions;
mod programs;
mod repositories;
mod review;
pub mod rules;
mod search;
mod shell;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{AgentType, Fault, Grant, Policy};
use muleteer_os::resolve;

pub use crate::action::{Action, Effect};
pub use crate::bounds::Bounds;
pub use crate::denial::Denial;
pub use crate::names::is_named_as_secret;
use crate::paths::Paths;
use crate::permissions::Permissions;
use crate::review::Baselines;
pub use crate::review::{DISCARD_WORK, review_sandboxed_git};
use crate::rules::{Rules, Subject};

/// Where a step works. Of the folders that hold a path, the innermost decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The project, or the step's worktree.
    pub root: PathBuf,
    /// Where commands start, if not in `root`.
    pub cwd: Option<PathBuf>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The temporary folders.
    pub temp: Vec<PathBuf>,
    /// Not writable, whatever is granted: Muleteer's own state, and the checkout that a worktree or
    /// a scratch copy stands in for.
    pub protected: Vec<PathBuf>,
    /// Not readable: Muleteer's own state, and sign-ins that are not in their usual place.
    pub private: Vec<PathBuf>,
    /// The variables that commands start with.
    pub environment: Arc<[(OsString, OsString)]>,
}

/// Decides what one step may do. It is cheap to clone.
#[derive(Clone)]
pub struct Gate {
    policy: Arc<Policy>,
    paths: Arc<Paths>,
    rules: Arc<Rules>,
    /// The project's, and then the agent's.
    permissions: Vec<Arc<Permissions>>,
    read_only: bool,
    bounds: Arc<Bounds>,
    baselines: Arc<Baselines>,
}

impl Gate {
    /// A gate under the `workspace` policy.
    pub fn new(scope: Scope) -> Self {
        let policy = Arc::<Policy>::default();
        let paths = Arc::new(Paths::new(scope, &policy));
        Self {
            policy,
            paths,
            rules: Arc::default(),
            permissions: Vec::new(),
            read_only: false,
            bounds: Arc::default(),
            baselines: Arc::default(),
        }
    }

    /// Resolves the folders of `scope` once, so that no link made later can move them.
    ///
    /// # Errors
    /// If one of the user's rules does not compile.
    pub fn under(policy: Arc<Policy>, scope: Scope) -> Result<Self, Fault> {
        let paths = Arc::new(Paths::new(scope, &policy));
        let project = Permissions::new(
            "the project's Claude Code settings",
            None,
            &policy.deny,
            &paths.scope,
        );
        Ok(Self {
            rules: Arc::new(Rules::new(&policy)?),
            permissions: vec![Arc::new(project)],
            read_only: policy.read_only,
            bounds: Arc::default(),
            baselines: Arc::default(),
            paths,
            policy,
        })
    }

    /// The same gate, narrowed by what an agent's file says.
    #[must_use]
    pub fn for_agent(mut self, agent: &AgentType) -> Self {
        let AgentType { name, tools, disallowed_tools, .. } = agent;
        // A tool that is named with no pattern is offered or withheld whole.
        let patterns: Vec<String> =
            disallowed_tools.iter().filter(|entry| entry.contains('(')).cloned().collect();
        let source = format!("agent `{name}`");
        let permissions = Permissions::new(&source, tools.as_deref(), &patterns, self.scope());
        self.permissions.push(Arc::new(permissions));
        self.read_only |= agent.read_only;
        self
    }

    /// Its scope, with links resolved.
    pub fn scope(&self) -> &Scope {
        &self.paths.scope
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether the step may change nothing.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Allows `action`, or says why not. It changes nothing.
    ///
    /// A command that [mutates](Effect::Mutates) must then pass [`Gate::review_git`] too.
    pub fn decide(&self, action: &Action<'_>) -> Result<Effect, Denial> {
        let decide = || match *action {
            Action::Read(path) => self.read(path).map(|()| Effect::Reads),
            Action::Write { path, text } => {
                self.write(path)?;
                self.owns(&muleteer_os::resolve_or_keep(path), false)?;
                self.rules.scan(Subject::Content, text, None)?;
                Ok(Effect::Mutates)
            }
            Action::Run(command) => self.run(command),
            Action::ReadKeys(path) => self.for_keys(path).read(path).map(|()| Effect::Reads),
            Action::SetKeys { path, text } => self.set_keys(path, text),
            Action::Fetch { url, host, addresses } => {
                self.permissions.iter().try_for_each(|permissions| permissions.fetch(host))?;
                network::reachable(host, addresses, &self.policy)?;
                self.send(url, true).map(|()| Effect::Reads)
            }
            Action::Search(query) => self.send(query, true).map(|()| Effect::Reads),
            Action::Call { mutates: true, .. } if self.read_only => {
                Err(Denial::read_only("this step is read-only"))
            }
            Action::Call { arguments, mutates, uses_network } => {
                self.send(arguments, uses_network)?;
                Ok(if mutates { Effect::Mutates } else { Effect::Reads })
            }
            Action::Load { skill, path } => {
                self.permissions.iter().try_for_each(|permissions| permissions.load(skill))?;
                self.read(path).map(|()| Effect::Reads)
            }
            Action::Spawn(agent) => {
                self.permissions.iter().try_for_each(|permissions| permissions.spawn(agent))?;
                Ok(Effect::Reads)
            }
            Action::Note => Ok(Effect::Reads),
        };
        catch_unwind(AssertUnwindSafe(decide)).unwrap_or_else(|_| Err(Denial::failed("a defect")))
    }

    /// Looks for prompt injection in what a tool gave.
    pub fn scan_output(&self, output: &str) -> Result<(), Denial> {
        let critical = self.policy.stops_on_injection;
        self.rules.scan(Subject::Output, output, None).map_err(|found| Denial { critical, ..found })
    }

    /// Whether a search must skip `path`, which is absolute and has no link in it. It does no I/O.
    pub fn hides(&self, path: &Path) -> bool {
        self.keeps_secret(path) || self.paths.read_scope(path).is_err()
    }

    /// Whether `path` is hidden as a secret, and not only for lying outside a read scope.
    pub fn keeps_secret(&self, path: &Path) -> bool {
        self.paths.secrecy(path).is_err()
            || self.permissions.iter().any(|permissions| permissions.read(path).is_err())
    }

    /// The gate for a tool that shows no value, to which a `.env` file in the project is no secret.
    fn for_keys(&self, path: &Path) -> Self {
        let mut policy = Policy::clone(&self.policy);
        let is_ours = resolve(path).is_ok_and(|real| real.starts_with(&self.scope().root));
        policy.grants.extend(is_ours.then_some(Grant::Dotenv));
        let mut paths = Paths::new(self.scope().clone(), &policy);
        paths.readable.clone_from(&self.paths.readable);
        Self { paths: Arc::new(paths), ..self.clone() }
    }

    fn set_keys(&self, path: &Path, text: &str) -> Result<Effect, Denial> {
        // That is where a secret belongs, unlike an example file.
        let is_dotenv = resolve(path).is_ok_and(|real| muleteer_core::is_dotenv(&real));
        self.for_keys(path).decide(&Action::Write { path, text: if is_dotenv { "" } else { text } })
    }

    /// Judges `text` that is about to go to a service.
    fn send(&self, text: &str, uses_network: bool) -> Result<(), Denial> {
        if uses_network {
            network::available(&self.policy)?;
        }
        self.rules.scan(Subject::Content, text, None)
    }

    fn read(&self, path: &Path) -> Result<(), Denial> {
        let real = self.paths.unhidden(path)?;
        self.paths.read_scope(&real)?;
        self.permissions.iter().try_for_each(|permissions| permissions.read(&real))
    }

    fn write(&self, path: &Path) -> Result<(), Denial> {
        if self.read_only {
            return Err(Denial::read_only("this step is read-only"));
        }
        let real = self.paths.writable(path)?;
        if self.bounds.binds_commands {
            self.owns(&real, true)?;
        }
        self.permissions.iter().try_for_each(|permissions| permissions.write(&real))
    }
}

#[cfg(test)]
mod tests;
mod viewed;
