//! `[mcp_servers]` and `[web_search]`, as the files have them.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::values;
use crate::secret::Secret;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerEntry {
    /// The program of a stdio server. It runs in the project's root.
    pub(crate) command: Option<String>,
    /// Its arguments.
    pub(crate) args: Vec<String>,
    /// Its variables, as text or `env:NAME`. Besides these it gets only what an agent's shell gets.
    #[serde(deserialize_with = "values::variables")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) env: BTreeMap<String, Secret>,
    /// The address of an HTTP server.
    pub(crate) url: Option<String>,
    /// Each value is text or `env:NAME`.
    #[serde(deserialize_with = "values::headers")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) headers: BTreeMap<String, Secret>,
    /// `env:NAME`, sent as a bearer token.
    #[serde(deserialize_with = "values::key")]
    #[schemars(with = "Option<String>", pattern("^env:"))]
    pub(crate) api_key: Option<Secret>,
    /// Seconds to start (30 by default), and to answer a call (120 by default).
    #[serde(deserialize_with = "some_seconds")]
    #[schemars(with = "Option<f64>")]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchEntry {
    /// The kind of service.
    pub(crate) backend: Backend,
    /// The address of a SearXNG instance, or of a gateway to Brave.
    pub(crate) url: Option<String>,
    /// `env:NAME`, for Brave.
    #[serde(default, deserialize_with = "values::key")]
    #[schemars(with = "Option<String>", pattern("^env:"))]
    pub(crate) api_key: Option<Secret>,
    /// For `mcp`, a tool such as `mcp__SERVER__TOOL`.
    pub(crate) tool: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backend {
    Searxng,
    Brave,
    Mcp,
}

fn some_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    values::seconds(input).map(Some)
}
