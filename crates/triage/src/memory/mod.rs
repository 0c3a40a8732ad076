//! Routing memory: what the user chose, by the shape of the prompt.

mod rule;
mod store;

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind};
use serde::{Deserialize, Serialize};

use self::rule::CHOICES_TO_LEARN;
pub use self::rule::{Action, Rule, Source};
pub use self::store::Store;
use crate::signature::Size;
use crate::{Signal, Signature};

const VERSION: u32 = 1;
/// Beyond this, the least recently chosen learned rule is dropped.
const MOST_LEARNED_RULES: usize = 256;
/// A learned action applies while it has this many choices for each one against it.
const MAJORITY: u32 = 4;

/// Every rule. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    version: u32,
    next_id: u32,
    rules: Vec<Rule>,
}

/// The user's answer to a suggestion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Mission,
    Normal,
    /// A mission now, and for similar prompts from now on.
    Always,
}

/// What the user chose for similar prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precedent {
    Nothing,
    Settled(Action),
    Conflict,
}

impl Default for Memory {
    fn default() -> Self {
        Self { version: VERSION, next_id: 1, rules: Vec::new() }
    }
}

impl Memory {
    /// Reads a stored memory, and refuses one that is damaged or from a newer Muleteer.
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let damaged = |cause: String| {
            Fault::new(FaultKind::Settings, format!("routing memory is damaged: {cause}"))
                .hint("`muleteer memory reset` starts again, and keeps a copy of the file")
        };
        let Header { version } =
            serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
        if version > VERSION {
            let message = format!(
                "routing memory is version {version}, newer than the version {VERSION} that Muleteer reads"
            );
            return Err(Fault::new(FaultKind::Settings, message).hint("upgrade Muleteer"));
        }
        let memory: Self =
            serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
        let ids = memory.rules.iter().map(|rule| rule.id).chain([memory.next_id]);
        if !ids.is_sorted_by(|earlier, later| earlier < later) {
            return Err(damaged("its rules' ids do not rise".to_owned()));
        }
        Ok(memory)
    }

    /// Oldest first.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Counts `choice` towards a rule.
    ///
    /// # Errors
    /// No rule could ever apply to such a prompt. The text says why.
    pub fn record(
        &mut self,
        signature: &Signature,
        choice: Choice,
        now: Timestamp,
    ) -> Result<Rule, &'static str> {
        let action = choice.action();
        let source = if choice == Choice::Always { Source::Explicit } else { Source::Learned };
        reason_against(signature, action).map_or(Ok(()), Err)?;
        if source == Source::Explicit {
            // "Always" replaces what was learned from similar prompts.
            self.forget(|rule| {
                rule.source == Source::Learned && rule.signature.resembles(signature)
            });
        }
        let is_same = |rule: &&mut Rule| {
            (rule.action, rule.source) == (action, source) && rule.signature.resembles(signature)
        };
        if let Some(rule) = self.rules.iter_mut().find(is_same) {
            rule.choices = rule.choices.saturating_add(1);
            rule.enabled |= source == Source::Explicit;
            rule.updated_at = now;
            return Ok(rule.clone());
        }
        self.make_room();
        let rule = Rule {
            id: self.next_id,
            action,
            source,
            signature: signature.clone(),
            choices: 1,
            enabled: true,
            created_at: now,
            updated_at: now,
        };
        self.next_id = self.next_id.checked_add(1).ok_or("the memory has run out of ids")?;
        self.rules.push(rule.clone());
        Ok(rule)
    }

    pub fn rule_mut(&mut self, id: u32) -> Result<&mut Rule, Fault> {
        self.rules.iter_mut().find(|rule| rule.id == id).ok_or_else(|| {
            Fault::new(FaultKind::Usage, format!("routing memory has no rule {id}"))
                .hint("`muleteer memory` lists the rules")
        })
    }

    /// Removes the rules that are `unwanted`, and gives them.
    pub fn forget(&mut self, unwanted: impl Fn(&Rule) -> bool) -> Vec<Rule> {
        self.rules.extract_if(.., |rule| unwanted(rule)).collect()
    }

    /// The precedent for `signature`, and the ids of the rules that set it.
    pub(crate) fn recall(&self, signature: &Signature) -> (Precedent, Vec<u32>) {
        let applies = |rule: &&Rule| {
            rule.enabled
                && rule.signature.resembles(signature)
                && reason_against(signature, rule.action).is_none()
        };
        let rules: Vec<_> = self.rules.iter().filter(applies).collect();
        let choices = |action| {
            let alike = rules.iter().filter(|rule| rule.action == action);
            alike.fold(0, |sum: u32, rule| sum.saturating_add(rule.choices))
        };
        let (mission, normal) = (choices(Action::Mission), choices(Action::Normal));
        let is_always = rules
            .iter()
            .any(|rule| rule.source == Source::Explicit && rule.action == Action::Mission);
        let precedent = match is_always {
            true if normal < CHOICES_TO_LEARN => Precedent::Settled(Action::Mission),
            true => Precedent::Conflict,
            false if mission.max(normal) < CHOICES_TO_LEARN => {
                return (Precedent::Nothing, Vec::new());
            }
            false if mission / MAJORITY >= normal => Precedent::Settled(Action::Mission),
            false if normal / MAJORITY >= mission => Precedent::Settled(Action::Normal),
            false => Precedent::Conflict,
        };
        (precedent, rules.iter().map(|rule| rule.id).collect())
    }

    fn make_room(&mut self) {
        let learned = self.rules.iter().filter(|rule| rule.source == Source::Learned);
        if learned.clone().count() >= MOST_LEARNED_RULES {
            let stalest = learned.min_by_key(|rule| rule.updated_at).map(|rule| rule.id);
            self.forget(|rule| Some(rule.id) == stalest);
        }
    }
}

impl Choice {
    /// Whether memory could keep this choice for such a prompt.
    pub fn can_be_kept(self, signature: &Signature) -> bool {
        reason_against(signature, self.action()).is_none()
    }

    pub fn action(self) -> Action {
        match self {
            Self::Mission | Self::Always => Action::Mission,
            Self::Normal => Action::Normal,
        }
    }
}

/// Why memory may not take `action` for such a prompt.
fn reason_against(signature: &Signature, action: Action) -> Option<&'static str> {
    if signature.has(Signal::Destructive) {
        Some("destructive work is always asked about")
    } else if signature.has(Signal::Sensitive) && action == Action::Normal {
        Some("sensitive work is never run normally out of habit")
    } else if signature.size() == Size::Plain {
        Some("a plain prompt always runs normally")
    } else if signature.parts == 0 {
        Some("the prompt shows too little to tell similar ones by")
    } else {
        None
    }
}
