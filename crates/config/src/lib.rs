//! Internal to Muleteer: typed settings and the models that they name.
//!
//! [`Settings`] is what the user's files say. [`Catalog`] adds the providers that the user already
//! has elsewhere, and turns a model's name into all that it takes to call it.

mod catalog;
mod disk;
mod edit;
mod environment;
mod folders;
mod import;
mod secret;
mod services;
mod settings;
mod trust;

pub use catalog::{Catalog, Detected, FAMILIES, Facts, KnownModel, Reach, family, looks_secret};
pub use edit::{Editor, History, Revision, Scope, Sheet, TextFile};
pub use environment::Environment;
pub use folders::Folders;
pub use import::{Gateway, Import};
pub use services::{McpServer, Search, Services, Transport};
pub use settings::{
    Binding, Group, GroupRoute, Limits, MissionProfile, Program, Rollout, Sequence, Settings,
    SmartRouting, Strategy, strategy_name,
};
pub use trust::Trust;
