//! Smart Routing: whether a prompt deserves a mission, and what the user chose for its like.

mod memory;
mod opinion;

use muleteer_core::{Fault, FaultKind};
pub use muleteer_triage::{
    Action, Basis, Choice, Decision, Rule, Signal, Signature, Source, Verdict,
};
use muleteer_triage::{Lexicon, Memory, judge};
use serde::Serialize;

pub use self::memory::Recorded;
use crate::App;

/// Holds the user's own language files, beside the settings.
const LANGUAGES: &str = "languages";

/// What should become of a prompt.
#[derive(Clone, Debug, Serialize)]
pub struct Classification {
    /// The decision, and how it came about.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What the prompt shows.
    pub signature: Signature,
    /// What to offer the user. Empty unless they are to be asked.
    pub choices: Vec<Choice>,
    /// What went wrong on the way, short of stopping it.
    pub notices: Vec<String>,
}

impl App {
    /// Decides by signals, then memory, then the triage route. Writes nothing.
    pub async fn classify(&self, prompt: &str) -> Result<Classification, Fault> {
        let mut found = self.classify_locally(prompt)?;
        if found.verdict.decided_by == Basis::Unclear
            && let Some(opinion) = self.seek_opinion(prompt, &mut found.notices).await?
        {
            found.verdict = opinion.into();
            found.choices.retain(|_| found.verdict.decision == Decision::SuggestMission);
        }
        Ok(found)
    }

    /// As [`classify`](Self::classify), but it never calls a model.
    pub fn classify_locally(&self, prompt: &str) -> Result<Classification, Fault> {
        let settings = self.settings()?.smart_routing;
        let signature = self.signature(prompt)?;
        let mut notices = Vec::new();
        // Without its memory Smart Routing only asks more often, which is no reason to stop work.
        let recall = || match settings.memory.then(|| self.memory().load()) {
            Some(Ok(memory)) => memory,
            Some(Err(fault)) => {
                notices.push(format!("{fault}; {}", fault.hint.as_deref().unwrap_or_default()));
                Memory::default()
            }
            None => Memory::default(),
        };
        let verdict =
            if settings.enabled { judge(&signature, recall) } else { Verdict::disabled() };

        let mut choices = Vec::new();
        if verdict.decision == Decision::SuggestMission {
            choices.extend([Choice::Mission, Choice::Normal]);
            let may_be_always = settings.memory && Choice::Always.can_be_kept(&signature);
            choices.extend(may_be_always.then_some(Choice::Always));
        }
        Ok(Classification { verdict, signature, choices, notices })
    }

    fn signature(&self, prompt: &str) -> Result<Signature, Fault> {
        if prompt.trim().is_empty() {
            return Err(Fault::new(FaultKind::Usage, "the prompt is empty")
                .hint("give it as an argument, or `-` to read it from stdin"));
        }
        Ok(self.lexicon()?.read(prompt))
    }

    pub(crate) fn lexicon(&self) -> Result<Lexicon, Fault> {
        Lexicon::load(Some(&self.folders.config.join(LANGUAGES)))
    }
}
