//! A model, with all that it takes to call it.

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{Price, Thinking};

/// A model at a provider. It holds a key, so it is never serialised: attempts name it instead.
#[derive(Clone, Debug)]
pub struct Model {
    pub provider: String,
    /// The provider's id for the model.
    pub id: String,
    pub api: Api,
    /// As the user wrote it, with or without `/v1`.
    pub base_url: String,
    /// Absent for a gateway that needs no key.
    pub credential: Option<Credential>,
    /// Sent with every request. They may hold keys too.
    pub headers: Vec<(String, SecretString)>,
    /// Input and output together, in tokens. Absent where unknown.
    pub context_window: Option<u64>,
    /// The longest reply, in tokens. Absent where unknown.
    pub max_output_tokens: Option<u64>,
    /// The accepted levels, in order: empty if the model cannot reason, absent where unknown.
    pub thinking_levels: Option<Vec<Thinking>>,
    pub images: bool,
    /// Absent where unknown.
    pub price: Option<Price>,
    /// Departures from the protocol that cannot be detected.
    pub quirks: Quirks,
}

impl Model {
    /// `provider/id`, as routes name it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// A wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Api {
    /// Anthropic Messages.
    #[serde(rename = "anthropic-messages")]
    Messages,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-completions")]
    Completions,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    Responses,
}

/// A key, and how to present it.
#[derive(Clone, Debug)]
pub struct Credential {
    pub key: SecretString,
    pub auth: Auth,
    /// Where the key came from, such as `ACME_KEY`, for messages.
    pub source: String,
}

/// The header that carries a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    /// `Authorization: Bearer KEY`.
    Bearer,
    /// `x-api-key: KEY`.
    XApiKey,
}

/// Habits of a server that are unsafe to assume, so users opt in to each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Each chunk of a tool call repeats all of its arguments so far.
    pub cumulative_arguments: bool,
    /// A stream of complete tool calls may close with neither a finish reason nor `[DONE]`.
    pub unmarked_end: bool,
    /// Tool call ids must be nine letters or digits.
    pub short_call_ids: bool,
}
