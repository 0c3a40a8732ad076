//! Runners that are other programs.
//!
//! A program talks to the model and does nothing else. It reports each turn on its output, and then
//! asks a loopback server for the results of that turn's calls. The dialogue records the turn and
//! runs the calls in between, so a program can spend no further until Muleteer answers it.
//!
//! The transcript holds all that matters, so a process may be ended at any turn: the next one is
//! given the history. Handoffs, reminders, warnings and compaction all work that way.

mod exchange;
mod fault;
mod history;
mod installation;
mod process;
mod program;
mod seats;
mod server;
mod session;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_config::{Catalog, Environment, Folders};
use muleteer_core::{Api, Conversation, Fault, Host, Model, Profile, Quirks, Runner, Tools};

pub(crate) use self::fault::Report;
use self::installation::Installed;
pub(crate) use self::program::{Event, Launch, Package, Program, Reader, Said, arguments, tokens};
use self::seats::Seats;
pub(crate) use self::server::{TOKEN_VARIABLE, content};
use self::session::Session;
use crate::dialogue::Dialogue;

/// Variables that start so would move a program's requests, or change how it behaves.
const STEERING: [&str; 4] = ["ANTHROPIC_", "CLAUDE", "OPENAI_", "PI_"];

/// What all programs share.
pub(crate) struct Machine {
    catalog: Arc<Catalog>,
    environment: Environment,
    /// Programs load code from here, so it is among the state that agents cannot write.
    folder: PathBuf,
    idle_timeout: Duration,
    seats: Seats,
}

impl Machine {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        environment: &Environment,
        folders: &Folders,
        idle_timeout: Duration,
    ) -> Self {
        let (environment, folder) = (environment.clone(), folders.data.join("runners"));
        Self { catalog, environment, folder, idle_timeout, seats: Seats::default() }
    }

    /// The user's environment, with no key and nothing that steers a program.
    fn plain_environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = self.catalog.shell_environment(&self.environment);
        variables.retain(|(name, _)| {
            !STEERING.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        });
        variables
    }

    /// The model called `name`, and whether it is reached through the program's own sign-in.
    fn model(&self, name: &str) -> Result<(Arc<Model>, bool), Fault> {
        // In a simulation the catalog serves every name, so no sign-in is ever reached.
        let unserved = match self.catalog.model(name) {
            Ok(model) => return Ok((model, false)),
            Err(fault) => fault,
        };
        let (provider, id) =
            name.split_once('/').filter(|_| Catalog::is_login(name)).ok_or(unserved)?;
        let facts = self.catalog.facts(name);
        let model = Model {
            provider: provider.to_owned(),
            id: id.to_owned(),
            api: Api::Messages,
            base_url: String::new(),
            credential: None,
            headers: Vec::new(),
            context_window: facts.context_window,
            max_output_tokens: None,
            thinking_levels: facts.thinking_levels,
            images: true,
            price: facts.price,
            quirks: Quirks::default(),
        };
        Ok((Arc::new(model), true))
    }
}

/// The runner that drives one program.
pub(crate) struct External {
    program: &'static dyn Program,
    machine: Arc<Machine>,
}

impl External {
    /// The registry's entry for `program`.
    pub(crate) fn enlist(
        program: &'static dyn Program,
        machine: &Arc<Machine>,
    ) -> (Profile, Box<dyn Runner>) {
        let installed = Installed::new(program.package(), machine.clone());
        let profile = Profile {
            signs_in: true,
            installation: Some(Arc::new(installed)),
            ..program.profile()
        };
        (profile, Box::new(Self { program, machine: machine.clone() }))
    }
}

#[async_trait]
impl Runner for External {
    async fn converse(
        &self,
        conversation: &mut Conversation,
        tools: &dyn Tools,
        host: &dyn Host,
    ) -> Result<(), Fault> {
        let (model, signs_in) = self.machine.model(&conversation.route.model)?;
        let cwd = conversation.cwd.clone();
        let mut session = Session::new(self.program, &self.machine, &cwd, signs_in);
        let ended = Dialogue::new(&mut session, &model, conversation, tools, host).run().await;
        session.stop().await;
        ended
    }
}
