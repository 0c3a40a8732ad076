//! The operations that every front end shares. Nothing here prints or reads the environment.
//!
//! Internal to Muleteer.

pub mod admin;
pub mod changes;
pub mod drill;
pub mod parity;
pub mod pi_runner;
pub mod run;
pub mod view;

use std::path::Path;

use muleteer_config::{Environment, Folders};
use muleteer_core::{Fault, FaultKind, Place};
pub use muleteer_journal::{Lock, RunEntry, RunView, StepView};
pub use muleteer_routing::Overrides;
pub use muleteer_script::STACK_BYTES;
pub use run::child::Child;
pub use run::launch::{Choices, Job, Launch, LimitFlags, Naming, Range};
pub use run::operation::Operation;
pub use run::pass::Pass;
pub use run::plan::{FileFlow, IoMap, Plan, PlannedStep};

/// Muleteer, as seen from one working directory.
///
/// Whatever runs or plans a script must be called on a thread with [`STACK_BYTES`] of stack.
#[derive(Clone)]
pub struct App {
    environment: Environment,
    folders: Folders,
    place: Place,
    /// `--trust`: read the project's settings this once.
    trust_once: bool,
    /// The copy of the project that runs work in and belong to, during `parity` or a drill.
    copy: Option<Place>,
    /// Present in the process of one run of a drill.
    rig: Option<drill::Rig>,
}

impl App {
    /// Finds the project and Muleteer's folders. Creates nothing.
    pub fn new(environment: Environment, cwd: &Path, trust_once: bool) -> Result<Self, Fault> {
        Ok(Self {
            folders: Folders::locate(&environment)?,
            place: locate(cwd)?,
            environment,
            trust_once,
            copy: None,
            rig: None,
        })
    }

    /// Muleteer as seen from the root of `project`, which need not exist any more.
    #[must_use]
    pub fn within(&self, project: &Path) -> Self {
        if project == self.place.root {
            return self.clone();
        }
        let place = Place { root: project.to_owned(), cwd: project.to_owned() };
        Self { place, trust_once: false, ..self.clone() }
    }

    /// The project, and the working directory inside it.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The variables that the program was started with.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Where the user's things are.
    pub fn folders(&self) -> &Folders {
        &self.folders
    }
}

fn locate(cwd: &Path) -> Result<Place, Fault> {
    muleteer_workspace::locate(cwd).map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot work in {}: {error}", cwd.display()))
    })
}
