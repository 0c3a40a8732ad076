//! The tables that choose routes: `[groups]`, `[programs]` and `[[rollouts]]`.

use std::collections::BTreeMap;

use muleteer_core::Thinking;
use serde::{Deserialize, Serialize};

use super::values;

/// Some fields of a route. What it leaves out is inherited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Binding {
    /// A name in the registry of runners.
    pub runner: Option<String>,
    /// An alias, `provider/model` or `#group`.
    pub model: Option<String>,
    /// Before it is clamped to the model.
    pub thinking: Option<Thinking>,
}

/// A named list of routes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// How to choose among them.
    pub strategy: Strategy,
    /// In order of priority.
    pub routes: Vec<GroupRoute>,
}

/// One route of a group.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { model = \"provider/model\" }")]
pub struct GroupRoute {
    /// Inherited if absent.
    pub runner: Option<String>,
    /// An alias, `provider/model` or another `#group`.
    pub model: String,
    /// Inherited if absent.
    pub thinking: Option<Thinking>,
    /// Its share of the steps under the random strategy.
    #[serde(default = "one", deserialize_with = "values::count")]
    pub weight: u32,
    /// False keeps it in the list and out of use.
    #[serde(default = "yes")]
    pub enabled: bool,
}

/// The order in which a group's routes are tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// As listed.
    #[default]
    Priority,
    /// Drawn by weight for each step.
    Random,
    /// Each step starts one further down the list.
    RoundRobin,
}

/// Settings for the runs of one workflow, or of tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    /// How its work is divided.
    pub sequence: Option<Sequence>,
    /// See [`Binding::runner`].
    pub runner: Option<String>,
    /// See [`Binding::model`].
    pub model: Option<String>,
    /// See [`Binding::thinking`].
    pub thinking: Option<Thinking>,
    /// The model that takes over when a contract is missed.
    pub escalate: Option<String>,
    /// Replaces the top-level setting of that name.
    pub handoff: Option<bool>,
    /// What its steps may do.
    pub policy: Option<String>,
    /// Its own instructions.
    pub prompt: Option<String>,
    /// The skills to have loaded.
    pub skills: Option<Vec<String>>,
    /// Replaces the top-level setting of that name.
    pub allow_overrides: Option<bool>,
    /// By a step's `role` option, its agent type or its phase.
    pub roles: BTreeMap<String, Binding>,
}

/// How a program's work is divided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sequence {
    /// As its source asks.
    #[default]
    Linear,
    /// As a planner proposes.
    Orchestrator,
}

/// Another route for a share of a program's runs.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rollout {
    /// For telling its runs from those of an earlier rollout. The program's name if absent.
    pub name: Option<String>,
    /// `default` stands for every program that has no rollout of its own.
    #[serde(default = "every_program")]
    pub program: String,
    /// The share of runs that get this route.
    #[serde(deserialize_with = "values::percent")]
    pub percent: f64,
    /// See [`Binding::runner`].
    pub runner: Option<String>,
    /// See [`Binding::model`].
    pub model: Option<String>,
    /// See [`Binding::thinking`].
    pub thinking: Option<Thinking>,
}

impl Binding {
    /// This, with `base` wherever it says nothing.
    #[must_use]
    pub fn over(self, base: Self) -> Self {
        Self {
            runner: self.runner.or(base.runner),
            model: self.model.or(base.model),
            thinking: self.thinking.or(base.thinking),
        }
    }
}

impl Program {
    /// The name of the program that all others inherit from.
    pub const DEFAULT: &str = "default";

    /// What it says of the route.
    pub fn binding(&self) -> Binding {
        Binding { runner: self.runner.clone(), model: self.model.clone(), thinking: self.thinking }
    }
}

impl Rollout {
    /// What it says of the route.
    pub fn binding(&self) -> Binding {
        Binding { runner: self.runner.clone(), model: self.model.clone(), thinking: self.thinking }
    }
}

fn one() -> u32 {
    1
}

fn yes() -> bool {
    true
}

fn every_program() -> String {
    Program::DEFAULT.to_owned()
}
