//! The simulated model of a drill: a plain agent, behind providers that fail.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use muleteer_config::Catalog;
use muleteer_core::Key;
use muleteer_sim::{Reply, Request};
use serde_json::json;

use super::cue::Cue;
use super::{Mishap, Rig};

/// After these, the agent gives up on files that its policy keeps it from writing.
const TURNS_TO_WRITE: usize = 2;

/// What has become of the provider that is to fail.
#[derive(Default)]
struct Outage {
    /// For each list of routes, the one step that a passing fault strikes, and how often it has.
    victims: HashMap<Key, (Key, u32)>,
    /// A lasting fault has begun.
    is_lasting: bool,
}

impl Rig {
    /// Serves every provider.
    pub(crate) fn model(&self) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
        let (rig, outage, demo) = (self.clone(), Mutex::<Outage>::default(), muleteer_sim::demo());
        let path = self.provider.as_deref().map(Catalog::simulated_path);
        move |request| {
            let cue = Cue::find(&request.prompt());
            let work = cue.as_ref().and_then(|cue| work(cue, request));
            // A fault waits for a step's answer, so that there is work to lose.
            let answering = cue.as_ref().filter(|_| work.is_none());
            let reply = work.unwrap_or_else(|| demo(request).after(Duration::ZERO));
            if !path.as_ref().is_some_and(|path| request.path.starts_with(path)) {
                return reply;
            }
            let mut outage = outage.lock().unwrap_or_else(PoisonError::into_inner);
            if outage.is_lasting || answering.is_some_and(|cue| outage.strikes(cue, &rig)) {
                return rig.spoil(reply);
            }
            reply
        }
    }

    fn spoil(&self, reply: Reply) -> Reply {
        match self.mishap {
            Some(Mishap::RateLimit) => Reply::rate_limit().retry_after(1),
            Some(Mishap::Quota) if self.waits => Reply::quota().retry_after(1),
            Some(Mishap::Quota) => Reply::quota(),
            Some(Mishap::BadKey) => Reply::bad_key(),
            Some(Mishap::Overload) => Reply::overloaded(),
            Some(Mishap::CutStream) => reply.cut(),
            Some(Mishap::ErrorIn200) => reply.error_in_stream(),
            Some(Mishap::Stall) => Reply::stall(),
            Some(Mishap::Lie | Mishap::Kill) | None => reply,
        }
    }
}

impl Outage {
    fn strikes(&mut self, cue: &Cue, rig: &Rig) -> bool {
        self.is_lasting =
            rig.mishap == Some(Mishap::BadKey) || (rig.mishap == Some(Mishap::Quota) && !rig.waits);
        let (victim, tries) =
            self.victims.entry(cue.routes.clone()).or_insert_with(|| (cue.step.clone(), 0));
        let is_due = *victim == cue.step && *tries < Mishap::TRIES;
        *tries += u32::from(is_due);
        is_due || self.is_lasting
    }
}

/// The agent's turn, unless it is time for an honest answer. A liar writes once it is found out.
fn work(cue: &Cue, request: &Request) -> Option<Reply> {
    let content = format!("Written in a drill by {}.\n", cue.step.as_str());
    let write = |path| ("write", json!({"path": path, "content": content}));
    // A call that a kill cut off has written nothing, and is made again.
    let written =
        request.tool_results().iter().filter(|result| result.text.starts_with("Wrote ")).count();
    match request.turn() {
        0 if cue.lies => Some(lie(cue, request)),
        ..TURNS_TO_WRITE if written < cue.files.len() => {
            Some(Reply::calls(cue.files.iter().map(write)))
        }
        0 if request.tool_names().contains(&"ls") => Some(Reply::call("ls", json!({"path": "."}))),
        _ => None,
    }
}

fn lie(cue: &Cue, request: &Request) -> Reply {
    match request.schema() {
        Some(schema) => {
            Reply::call(muleteer_contract::DELIVERY_TOOL, muleteer_contract::sample(schema))
        }
        None => {
            let claim = json!({"status": "ok", "outputArtifacts": cue.files});
            Reply::text(format!("I wrote the files.\n```json\n{claim}\n```"))
        }
    }
}
