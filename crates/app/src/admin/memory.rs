//! Reading and editing routing memory.

use std::path::PathBuf;

use jiff::Timestamp;
use muleteer_core::Fault;
use muleteer_triage::{Choice, Rule, Source, Store};
use serde::Serialize;

use crate::App;

/// What became of a choice. It has either a rule or a reason.
#[derive(Clone, Debug, Serialize)]
pub struct Recorded {
    /// The rule that it counted towards.
    pub rule: Option<Rule>,
    /// Why it was not kept.
    pub reason: Option<&'static str>,
}

impl App {
    /// Remembers what the user chose for `prompt`, by its signature alone.
    pub fn record_choice(&self, prompt: &str, choice: Choice) -> Result<Recorded, Fault> {
        let settings = self.settings()?.smart_routing;
        let signature = self.signature(prompt)?;
        let kept = if !settings.enabled || !settings.memory {
            Err("routing memory is off in the settings")
        } else if !settings.learn && choice != Choice::Always {
            Err("learning is off in the settings")
        } else {
            self.memory()
                .update(|memory| Ok(memory.record(&signature, choice, Timestamp::now())))?
        };
        Ok(Recorded { reason: kept.as_ref().err().copied(), rule: kept.ok() })
    }

    /// Every rule of routing memory, oldest first.
    pub fn memory_rules(&self) -> Result<Vec<Rule>, Fault> {
        Ok(self.memory().load()?.rules().to_vec())
    }

    /// Gives a rule its say, or takes it away.
    pub fn enable_rule(&self, id: u32, enabled: bool) -> Result<Rule, Fault> {
        self.memory().update(|memory| {
            let rule = memory.rule_mut(id)?;
            rule.enabled = enabled;
            Ok(rule.clone())
        })
    }

    /// Removes a rule, and gives it.
    pub fn forget_rule(&self, id: u32) -> Result<Rule, Fault> {
        self.memory().update(|memory| {
            let rule = memory.rule_mut(id)?.clone();
            memory.forget(|rule| rule.id == id);
            Ok(rule)
        })
    }

    /// Removes all but the rules that came from "always", and gives what it removed.
    pub fn forget_learned_rules(&self) -> Result<Vec<Rule>, Fault> {
        self.memory().update(|memory| Ok(memory.forget(|rule| rule.source == Source::Learned)))
    }

    /// Empties routing memory, even a damaged one. Says where the old file is kept, if there was one.
    pub fn reset_memory(&self) -> Result<Option<PathBuf>, Fault> {
        self.memory().reset()
    }

    pub(crate) fn memory(&self) -> Store {
        Store::new(&self.folders.data)
    }
}
