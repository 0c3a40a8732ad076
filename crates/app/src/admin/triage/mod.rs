//! Smart Routing: whether a prompt deserves a mission.

mod opinion;

use muleteer_core::{Fault, FaultKind};
pub use muleteer_triage::{
    Action, Assessment, Basis, Choice, Decision, Rule, Signal, Signature, Source,
};
use muleteer_triage::{Lexicon, Memory, judge};
use serde::Serialize;

use self::opinion::ask_triage_model;
use crate::App;
use crate::admin::{memory, settings};

/// The folder of the user's own language files, beside the settings.
const LANGUAGES: &str = "languages";

#[derive(Clone, Debug, Serialize)]
pub struct Classification {
    #[serde(flatten)]
    pub assessment: Assessment,
    pub signature: Signature,
    /// The choices to offer. Empty unless the user is to be asked.
    pub choices: Vec<Choice>,
    /// Failures that did not prevent a decision.
    pub notices: Vec<String>,
}

/// Decides by signals, then memory, then the triage route. Writes nothing.
pub async fn classify(app: &App, prompt: &str) -> Result<Classification, Fault> {
    let mut found = classify_locally(app, prompt)?;
    if found.assessment.decided_by == Basis::Unclear
        && let Some(opinion) = ask_triage_model(app, prompt, &mut found.notices).await?
    {
        found.assessment = opinion.into();
        found.choices.retain(|_| found.assessment.decision == Decision::SuggestMission);
    }
    Ok(found)
}

/// Decides by signals and memory alone, and so calls no model.
pub fn classify_locally(app: &App, prompt: &str) -> Result<Classification, Fault> {
    let settings = settings::load(app)?.smart_routing;
    let signature = signature(app, prompt)?;
    let mut notices = Vec::new();
    // A damaged memory only makes Smart Routing ask more often, so it is not an error.
    let recall = || match settings.memory.then(|| memory::store(app).load()) {
        Some(Ok(memory)) => memory,
        Some(Err(fault)) => {
            notices.push(format!("{fault}; {}", fault.hint.as_deref().unwrap_or_default()));
            Memory::default()
        }
        None => Memory::default(),
    };
    let assessment =
        if settings.enabled { judge(&signature, recall) } else { Assessment::disabled() };

    let mut choices = Vec::new();
    if assessment.decision == Decision::SuggestMission {
        choices.extend([Choice::Mission, Choice::Normal]);
        let may_be_always = settings.memory && Choice::Always.can_be_kept(&signature);
        choices.extend(may_be_always.then_some(Choice::Always));
    }
    Ok(Classification { assessment, signature, choices, notices })
}

pub(super) fn signature(app: &App, prompt: &str) -> Result<Signature, Fault> {
    if prompt.trim().is_empty() {
        return Err(Fault::new(FaultKind::Usage, "the prompt is empty")
            .hint("give it as an argument, or `-` to read it from stdin"));
    }
    Ok(lexicon(app)?.read(prompt))
}

pub(crate) fn lexicon(app: &App) -> Result<Lexicon, Fault> {
    Lexicon::load(Some(&app.folders.config.join(LANGUAGES)))
}
