//! The `[providers]` table. Detected providers take the same shape, so that settings can amend them.

use std::collections::BTreeMap;

use muleteer_core::{Api, Auth, Price, Quirks, Thinking};
use schemars::JsonSchema;
use serde::Deserialize;

use super::values;
use crate::secret::Secret;

/// What one source says of a provider.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Provider {
    /// The protocol that it speaks.
    #[schemars(with = "Option<Api>")]
    pub(crate) api: Option<ApiName>,
    /// With or without `/v1`. No user name, query or fragment.
    pub(crate) base_url: Option<String>,
    /// `env:NAME`. A literal key is refused. Leave it out if the server needs none.
    #[serde(deserialize_with = "values::key")]
    #[schemars(with = "Option<String>", pattern("^env:"))]
    pub(crate) api_key: Option<Secret>,
    /// The header that carries the key. The default is the protocol's own.
    pub(crate) auth: Option<Auth>,
    /// Extra headers. Each value is text or `env:NAME`.
    #[serde(deserialize_with = "values::headers")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) headers: BTreeMap<String, Secret>,
    /// Allows plain HTTP beyond loopback.
    pub(crate) allow_http: bool,
    /// The most steps that use this provider at once.
    #[serde(deserialize_with = "values::some_count")]
    #[schemars(range(min = 1))]
    pub(crate) concurrency: Option<usize>,
    /// Habits of the server that are unsafe to assume.
    pub(crate) quirks: Option<Quirks>,
    /// More about one model. Any model id may be used without being listed.
    pub(crate) models: BTreeMap<String, ModelEntry>,
}

/// What one source says of a model.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelEntry {
    /// Replaces the provider's.
    #[schemars(with = "Option<Api>")]
    pub(crate) api: Option<ApiName>,
    /// In tokens.
    #[serde(deserialize_with = "values::some_count")]
    #[schemars(range(min = 1))]
    pub(crate) context_window: Option<u64>,
    /// The longest reply, in tokens.
    #[serde(deserialize_with = "values::some_count")]
    #[schemars(range(min = 1))]
    pub(crate) max_output_tokens: Option<u64>,
    /// Allows thinking from `off` to `high`, or at the model's known levels.
    pub(crate) reasoning: Option<bool>,
    /// The exact levels that it has.
    pub(crate) thinking_levels: Option<Vec<Thinking>>,
    /// False if it cannot see images.
    pub(crate) images: Option<bool>,
    /// Dollars per million tokens.
    #[serde(deserialize_with = "values::price")]
    pub(crate) price: Option<Price>,
    /// Replace the provider's.
    pub(crate) quirks: Option<Quirks>,
    /// Only pi's file gives a model its own address and headers.
    #[serde(skip)]
    pub(crate) base_url: Option<String>,
    #[serde(skip)]
    pub(crate) headers: BTreeMap<String, Secret>,
}

/// The `api` of a provider. The settings can name only supported protocols, but pi's file can name
/// others.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Api")]
pub(crate) enum ApiName {
    Supported(Api),
    /// OpenAI's, where the user has set none. Which of its protocols that is depends on the address.
    OpenAi,
    Other(String),
}

impl From<Api> for ApiName {
    fn from(api: Api) -> Self {
        Self::Supported(api)
    }
}

impl Provider {
    /// Takes each field that `self` leaves unset from `base`.
    pub(crate) fn over(self, mut base: Self) -> Self {
        base.headers.extend(self.headers);
        for (id, model) in self.models {
            let below = base.models.remove(&id).unwrap_or_default();
            base.models.insert(id, model.over(below));
        }
        Self {
            api: self.api.or(base.api),
            base_url: self.base_url.or(base.base_url),
            // The way to present a key goes with the key.
            auth: self.auth.or(base.auth.filter(|_| self.api_key.is_none())),
            api_key: self.api_key.or(base.api_key),
            headers: base.headers,
            allow_http: self.allow_http || base.allow_http,
            concurrency: self.concurrency.or(base.concurrency),
            quirks: self.quirks.or(base.quirks),
            models: base.models,
        }
    }

    /// The headers of the provider and of its models.
    pub(crate) fn all_headers(&self) -> impl Iterator<Item = (&String, &Secret)> {
        self.headers.iter().chain(self.models.values().flat_map(|model| &model.headers))
    }
}

impl ModelEntry {
    /// Takes each field that `self` leaves unset from `base`.
    pub(crate) fn over(self, mut base: Self) -> Self {
        base.headers.extend(self.headers);
        Self {
            api: self.api.or(base.api),
            context_window: self.context_window.or(base.context_window),
            max_output_tokens: self.max_output_tokens.or(base.max_output_tokens),
            reasoning: self.reasoning.or(base.reasoning.filter(|_| self.thinking_levels.is_none())),
            thinking_levels: self.thinking_levels.or(base.thinking_levels),
            images: self.images.or(base.images),
            price: self.price.or(base.price),
            quirks: self.quirks.or(base.quirks),
            base_url: self.base_url.or(base.base_url),
            headers: base.headers,
        }
    }

    /// The model's thinking levels in ascending order: empty if it cannot reason, `None` if unknown.
    pub(crate) fn levels(&self) -> Option<Vec<Thinking>> {
        let all = Thinking::ALL.into_iter();
        match (self.reasoning, &self.thinking_levels) {
            (Some(false), _) => Some(Vec::new()),
            (_, Some(listed)) => Some(all.filter(|level| listed.contains(level)).collect()),
            (Some(true), None) => Some(all.filter(|&level| level <= Thinking::High).collect()),
            (None, None) => None,
        }
    }
}
