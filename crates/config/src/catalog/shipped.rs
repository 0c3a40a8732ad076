//! The limits and prices of common models, which ship with Muleteer.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::settings::ModelEntry;

#[derive(Deserialize)]
struct Data {
    tools_need_thinking_off: Vec<String>,
    models: BTreeMap<String, ModelEntry>,
}

pub(super) struct Shipped {
    /// `maker/id`, as OpenRouter lists it.
    pub(super) name: String,
    pub(super) entry: ModelEntry,
    /// At its vendor's own address, the model calls tools only with thinking off.
    pub(super) tools_need_thinking_off: bool,
}

static MODELS: LazyLock<HashMap<String, Shipped>> = LazyLock::new(|| {
    let Data { tools_need_thinking_off: restricted, models } =
        toml_edit::de::from_str(include_str!("../../data/models.toml"))
            .expect("the tests load this file");
    let index = |(name, entry): (String, _)| {
        (
            normalize(&name),
            Shipped { tools_need_thinking_off: restricted.contains(&name), name, entry },
        )
    };
    models.into_iter().map(index).collect()
});

/// The model that `id` names, however a gateway spells it.
pub(super) fn find(id: &str) -> Option<&'static Shipped> {
    MODELS.get(&normalize(id))
}

/// An id without a gateway's prefixes or a snapshot date of Anthropic's, and with hyphens for dots.
///
/// OpenAI's dates stay, since its snapshots of one model can differ in price.
fn normalize(id: &str) -> String {
    let id = id.rsplit('/').next().unwrap_or(id);
    let is_date =
        |suffix: &str| suffix.len() == 8 && suffix.bytes().all(|byte| byte.is_ascii_digit());
    let undated =
        id.rsplit_once('-').filter(|&(_, suffix)| is_date(suffix)).map_or(id, |(stem, _)| stem);
    undated.replace('.', "-")
}
