//! Reading and editing routing memory.

use std::path::PathBuf;

use jiff::Timestamp;
use muleteer_core::Fault;
use muleteer_triage::{Choice, Rule, Source, Store};
use serde::Serialize;

use crate::App;
use crate::admin::{settings, triage};

/// The outcome of recording a choice. Exactly one field is present.
#[derive(Clone, Debug, Serialize)]
pub struct RecordedChoice {
    /// The rule that the choice counted towards.
    pub rule: Option<Rule>,
    /// Why the choice was not remembered.
    pub reason: Option<&'static str>,
}

/// Remembers what the user chose for `prompt`. Only the prompt's signature is stored.
pub fn record(app: &App, prompt: &str, choice: Choice) -> Result<RecordedChoice, Fault> {
    let settings = settings::load(app)?.smart_routing;
    let signature = triage::signature(app, prompt)?;
    let outcome = if !settings.enabled || !settings.memory {
        Err("routing memory is off in the settings")
    } else if !settings.learn && choice != Choice::Always {
        Err("learning is off in the settings")
    } else {
        store(app).update(|memory| Ok(memory.record(&signature, choice, Timestamp::now())))?
    };
    Ok(RecordedChoice { reason: outcome.as_ref().err().copied(), rule: outcome.ok() })
}

/// Every rule of routing memory, oldest first.
pub fn rules(app: &App) -> Result<Vec<Rule>, Fault> {
    Ok(store(app).load()?.rules().to_vec())
}

pub fn set_enabled(app: &App, id: u32, enabled: bool) -> Result<Rule, Fault> {
    store(app).update(|memory| {
        let rule = memory.rule_mut(id)?;
        rule.enabled = enabled;
        Ok(rule.clone())
    })
}

/// Removes a rule, and gives it.
pub fn forget(app: &App, id: u32) -> Result<Rule, Fault> {
    store(app).update(|memory| {
        let rule = memory.rule_mut(id)?.clone();
        memory.forget(|rule| rule.id == id);
        Ok(rule)
    })
}

/// Removes all but the rules that came from "always", and gives what it removed.
pub fn forget_learned(app: &App) -> Result<Vec<Rule>, Fault> {
    store(app).update(|memory| Ok(memory.forget(|rule| rule.source == Source::Learned)))
}

/// Empties routing memory, even a damaged one. Says where the old file is kept, if there was one.
pub fn reset(app: &App) -> Result<Option<PathBuf>, Fault> {
    store(app).reset()
}

pub(crate) fn store(app: &App) -> Store {
    Store::new(&app.folders.data)
}
