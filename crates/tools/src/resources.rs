//! What the tools of one run draw on.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use muleteer_config::{Extensions, Search, Services};
use muleteer_core::{Policy, StepSpec};

use crate::job::Result;
use crate::mcp::Servers;
use crate::offer::{Offer, ToolWarning};

/// Shared by every step. Nothing in it is read or started until a step needs it.
pub struct ToolResources {
    pub(crate) extensions: Extensions,
    pub(crate) servers: Servers,
    /// Or why there is none.
    pub(crate) search: Result<Search>,
    /// How many routes each group has, by its name.
    pub groups: BTreeMap<String, usize>,
    /// The skills that the program has every step load.
    pub skills: Vec<String>,
    /// False in a simulation, which must leave no trace.
    pub starts_servers: bool,
}

impl ToolResources {
    /// MCP servers that are programs will run in `root`, with `environment` and their own variables.
    pub fn new(
        extensions: Extensions,
        Services { servers, search, .. }: Services,
        root: &Path,
        environment: &Arc<[(OsString, OsString)]>,
    ) -> Self {
        Self {
            extensions,
            servers: Servers::new(servers, root, environment),
            search,
            groups: BTreeMap::new(),
            skills: Vec::new(),
            starts_servers: true,
        }
    }

    /// Starts the servers that `step` could use and that no earlier step has needed.
    pub async fn prepare(&self, step: &StepSpec, policy: &Policy) {
        let offer = Offer { supplies: self, step, policy };
        let wanted =
            self.servers.iter().filter(|server| self.starts_servers && offer.needs(server));
        join_all(wanted.map(|server| server.start())).await;
    }

    /// What `step` names and will not get, as far as is known. It starts nothing.
    pub fn warnings(&self, step: &StepSpec, policy: &Policy) -> Vec<ToolWarning> {
        Offer { supplies: self, step, policy }.warnings()
    }

    /// Stops the servers. Dropping the supplies kills them.
    pub async fn close(&self) {
        self.servers.close().await;
    }
}
