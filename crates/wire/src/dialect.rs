//! Parts of a request that some providers need and others refuse.
//!
//! A gateway hides who is behind it. So the first request goes by what is known of the model, and an
//! error that names one of these parts decides the form of the requests that follow.

use muleteer_core::{FaultKind, Model};

use crate::family::Family;

/// Hosts of Claude that refuse `eager_input_streaming`, by pi's catalogue.
const HOSTS_WITHOUT_EAGER_STREAMING: [&str; 1] = ["copilot"];

/// Providers that demand `reasoning_content` for all of their models.
const HOSTS_THAT_NEED_REASONING: [&str; 2] = ["deepseek", "moonshot"];

/// Parts of the ids of models that demand it behind any gateway.
const MODELS_THAT_NEED_REASONING: [&str; 6] =
    ["deepseek-v4", "deepseek-reasoner", "kimi-k2-thinking", "kimi-k2.5", "kimi-k3", "mimo-v2"];

/// Parts of an error's message, in lower case. The first match wins.
const PHRASES: [(Objection, &[&str]); 3] = [
    (
        Objection::StreamingOptions,
        &[
            "eager_input_streaming",
            ".display",
            "`display`",
            "'display'",
            "\"display",
            "reasoning summaries",
            "reasoning.summary",
        ],
    ),
    (Objection::ReasoningContent, &["reasoning_content"]),
    (Objection::Image, &["image", "multimodal", "multi-modal", " vision"]),
];

/// What an error says is wrong with the form of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    /// The server does not know `eager_input_streaming`, or refuses to show a summary of thinking.
    StreamingOptions,
    /// The server demands `reasoning_content` where it was not sent, or refuses it where it was.
    ReasoningContent,
    Image,
}

impl Objection {
    /// `message` is the provider's own, and `kind` is its classification.
    pub fn in_error(kind: FaultKind, message: &str) -> Option<Self> {
        // For an image that the model cannot take, llama.cpp answers 500 and OpenRouter 404.
        if !matches!(kind, FaultKind::Refused | FaultKind::Server | FaultKind::UnknownModel) {
            return None;
        }
        let message = message.to_lowercase();
        let found = PHRASES.iter().find(|(_, phrases)| mentions(&message, phrases));
        // Any other server error may pass by itself, and is retried as it is.
        found.map(|&(objection, _)| objection).filter(|&objection| {
            (kind, objection) != (FaultKind::Server, Objection::Image)
                || message.contains("support")
        })
    }
}

/// The objections that change the form of later requests. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Objections {
    pub streaming_options: bool,
    pub reasoning_content: bool,
}

impl Objections {
    /// Whether to ask for a call's arguments as they are written. Otherwise Claude holds each back
    /// until it is whole, and a long `write` looks like a stall.
    pub fn streams_arguments(self, model: &Model) -> bool {
        !self.streaming_options
            && Family::of(&model.id).is_claude()
            && !is_served_by(model, &HOSTS_WITHOUT_EAGER_STREAMING)
    }

    /// Whether to ask for a summary of thinking, which Claude hides from 4.7 on.
    pub fn displays_thinking(self, model: &Model) -> bool {
        !self.streaming_options && Family::of(&model.id).is_claude_since((4, 7))
    }

    /// Whether to ask for that summary even with no level, because the model thinks unasked.
    pub fn displays_unasked_thinking(self, model: &Model) -> bool {
        self.displays_thinking(model)
            && Family::of(&model.id).is_claude_since((5, 0))
            && model.thinking_levels.as_ref().is_none_or(|levels| !levels.is_empty())
    }

    /// Whether a turn must have `reasoning_content` on Chat Completions, even if it had no thought.
    pub fn needs_reasoning(self, model: &Model) -> bool {
        let is_known_to = Family::of(&model.id) == Family::DeepSeek
            || is_served_by(model, &HOSTS_THAT_NEED_REASONING)
            || mentions(&model.id.to_ascii_lowercase(), &MODELS_THAT_NEED_REASONING);
        is_known_to != self.reasoning_content
    }
}

/// Whether the chat template of the model called `name` may open a thought, so that a reply only closes it.
pub fn template_opens_thought(name: &str) -> bool {
    mentions(
        &name.to_ascii_lowercase(),
        &["deepseek", "qwen", "qwq", "glm", "kimi", "minimax", "nemotron"],
    )
}

fn is_served_by(model: &Model, hosts: &[&str]) -> bool {
    mentions(&model.provider, hosts) || mentions(&model.base_url, hosts)
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
