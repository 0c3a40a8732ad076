//! What a run was asked to do. The journal stores it, so that `resume` can ask again.

use std::path::PathBuf;

use muleteer_core::{Fault, FaultKind, Grant};
use muleteer_routing::Overrides;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::run::mission::{MissionRequest, Role};
use crate::{Child, Operation};

const LONGEST_NAME: usize = 64;

/// A job, and the flags that it runs under. This is a stored format: only add defaulted fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// What to do.
    pub job: Job,
    /// The working directory.
    pub cwd: PathBuf,
    /// How to do it.
    pub choices: Choices,
    /// Whether the simulator stands in for every model.
    pub simulate: bool,
}

/// Where a run's steps come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// A script.
    Workflow {
        /// A path or a name. It is stored as the path that it led to.
        workflow: String,
        /// The script's `args`. Absent is not the same as null.
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        args: Option<Value>,
    },
    /// One agent.
    Task {
        /// What it is asked, after its program's own prompt.
        prompt: String,
        /// A program from the settings.
        program: Option<String>,
        /// Commands that must pass afterwards.
        #[serde(default)]
        checks: Vec<String>,
        /// It is done as a mission's task of this role would be, but with no mission.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        role: Option<Role>,
    },
    /// A goal, and a planner.
    Mission(MissionRequest),
}

/// The flags that mean the same on every command that starts steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// Those that choose routes.
    pub overrides: Overrides,
    /// Those that set limits.
    pub limits: LimitFlags,
    /// `--policy`.
    pub policy: Option<String>,
    /// `--allow`.
    pub grants: Vec<Grant>,
    /// Which steps to run.
    pub range: Range,
    /// A step that misses its contract gives null, instead of halting the run.
    pub keep_going: bool,
    /// A task or a mission may make its checks pass by changing existing tests.
    pub may_change_tests: bool,
    /// The read scopes of markers bind.
    pub sandbox: bool,
    /// Where the run works, and what it writes for onlookers.
    pub operation: Operation,
    /// Plugins, or folders of them, to search before those that are installed.
    pub plugin_dirs: Vec<PathBuf>,
    /// Sleep until spent quota returns, instead of pausing. A resume must ask for it again.
    pub wait: bool,
    /// Present if another program's agent spawned this task.
    pub child: Option<Child>,
}

/// `--from` and `--until`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Range {
    /// Part of the phase, label or id of the first step to run.
    pub from: Option<String>,
    /// The same for the last.
    pub until: Option<String>,
    /// An earlier pass began this range, so what it finished is not run afresh.
    pub resumed: bool,
}

/// Limits that replace those of the settings.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the setting of that name")]
pub struct LimitFlags {
    pub concurrency: Option<usize>,
    pub max_steps: Option<usize>,
    pub max_output_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub step_timeout: Option<u64>,
    pub stall_timeout: Option<u64>,
    pub repeat_limit: Option<u64>,
    pub tool_repeat_limit: Option<u64>,
}

/// What to call a run.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// Without one, the journal chooses. A name that is taken continues that run.
    pub name: Option<String>,
    /// Set aside a run of that name instead.
    pub fresh: bool,
}

impl Choices {
    /// These choices, with each that `newer` makes replaced.
    pub(crate) fn amended(self, newer: Self) -> Self {
        let (old, new) = (self.overrides, newer.overrides);
        let (model, group) = if new.model.is_some() || new.group.is_some() {
            (new.model, new.group)
        } else {
            (old.model, old.group)
        };
        let overrides = Overrides {
            runner: new.runner.or(old.runner),
            model,
            group,
            aliases: old.aliases.into_iter().chain(new.aliases).collect(),
            thinking: new.thinking.or(old.thinking),
            escalate: new.escalate.or(old.escalate),
            sequence: old.sequence,
        };
        let (old, new) = (self.limits, newer.limits);
        let limits = LimitFlags {
            concurrency: new.concurrency.or(old.concurrency),
            max_steps: new.max_steps.or(old.max_steps),
            max_output_tokens: new.max_output_tokens.or(old.max_output_tokens),
            max_cost: new.max_cost.or(old.max_cost),
            step_timeout: new.step_timeout.or(old.step_timeout),
            stall_timeout: new.stall_timeout.or(old.stall_timeout),
            repeat_limit: new.repeat_limit.or(old.repeat_limit),
            tool_repeat_limit: new.tool_repeat_limit.or(old.tool_repeat_limit),
        };
        let grants = if newer.grants.is_empty() { self.grants } else { newer.grants };
        let mut range = if newer.range == Range::default() { self.range } else { newer.range };
        if self.operation.env_file.is_some() {
            range.open_ends_named_all();
        }
        let plugin_dirs = [newer.plugin_dirs, self.plugin_dirs].concat();
        Self {
            plugin_dirs,
            overrides,
            limits,
            policy: newer.policy.or(self.policy),
            grants,
            range,
            keep_going: self.keep_going || newer.keep_going,
            may_change_tests: self.may_change_tests || newer.may_change_tests,
            sandbox: self.sandbox || newer.sandbox,
            operation: self.operation.amended(newer.operation),
            wait: newer.wait,
            child: self.child,
        }
    }
}

impl Naming {
    /// A name appears in branches, paths and hints that users paste into a shell.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        let Some(name) = &self.name else { return Ok(()) };
        let is_safe = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
            && name.chars().count() <= LONGEST_NAME;
        if is_safe {
            return Ok(());
        }
        Err(Fault::new(FaultKind::Usage, format!("`{name}` cannot name a run"))
            .hint(format!("use up to {LONGEST_NAME} letters, digits, `.`, `_` and `-`, and start with a letter or digit")))
    }
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
