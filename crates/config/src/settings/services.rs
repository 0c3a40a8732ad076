//! `[mcp_servers]` and `[web_search]`, as the files have them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::values;
use crate::secret::Secret;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerEntry {
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
    #[serde(deserialize_with = "values::variables")]
    pub(crate) env: BTreeMap<String, Secret>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "values::headers")]
    pub(crate) headers: BTreeMap<String, Secret>,
    /// Sent as a bearer token.
    #[serde(deserialize_with = "values::key")]
    pub(crate) api_key: Option<Secret>,
    #[serde(deserialize_with = "some_seconds")]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchEntry {
    pub(crate) backend: Backend,
    pub(crate) url: Option<String>,
    #[serde(default, deserialize_with = "values::key")]
    pub(crate) api_key: Option<Secret>,
    pub(crate) tool: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backend {
    Searxng,
    Brave,
    Mcp,
}

fn some_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    values::seconds(input).map(Some)
}
