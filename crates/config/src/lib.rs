//! Internal to Muleteer: typed settings and the models that they name.
//!
//! [`Settings`] is what the user's files say. [`Catalog`] adds the providers that the user already
//! has elsewhere, and turns a model's name into all that it takes to call it.

mod catalog;
mod disk;
mod environment;
mod folders;
mod secret;
mod settings;
mod trust;

pub use catalog::{Catalog, Detected, FAMILIES, Facts, Reach, family};
pub use environment::Environment;
pub use folders::Folders;
pub use settings::{
    Binding, Group, GroupRoute, Limits, Program, Rollout, Sequence, Settings, Strategy,
};
pub use trust::Trust;
