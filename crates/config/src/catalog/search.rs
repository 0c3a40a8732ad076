//! Who serves a model that is named without its provider.

use super::vendor::Stock;
use super::{Catalog, Entry, SIMULATED, VENDORS, shipped};

/// The aliases that scripts use, from the smallest model to the largest.
pub const FAMILIES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

/// Claude Code's suffix for asking for a larger window. It is no part of the id.
pub(super) const LONG_WINDOW: &str = "[1m]";

/// Which providers may answer to a bare name, besides those that list it in the settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct SearchScope<'a> {
    /// The provider to ask first.
    pub home: Option<&'a str>,
    /// Any other may. That is for names that the user wrote: a script does not get to pick a provider
    /// just because its key is lying around.
    pub anywhere: bool,
}

/// The family of a Claude model's id, or of the family's own alias.
pub fn family(id: &str) -> Option<&'static str> {
    let id = id.trim_end_matches(LONG_WINDOW).to_lowercase();
    FAMILIES
        .into_iter()
        .find(|&family| id == family || (id.contains("claude") && id.contains(family)))
}

impl Catalog {
    /// The models, as `provider/id`, that the bare `id` could mean with equal right.
    pub fn search(&self, id: &str, reach: SearchScope<'_>) -> Vec<String> {
        let id = id.trim_end_matches(LONG_WINDOW);
        let at = |provider: &str| {
            let found = self.served_id(self.providers.get(provider)?, id)?;
            Some(format!("{provider}/{found}"))
        };
        // A provider with no Claude models has stand-ins for the families, which only its own users want.
        let genuine = |model: &String| family(id).is_none() || family(model).is_some();

        if let Some(model) = reach.home.and_then(at) {
            return vec![model];
        }
        let listed: Vec<String> = (self.providers.iter().filter(|(_, entry)| entry.in_settings))
            .filter_map(|(name, entry)| Some(format!("{name}/{}", entry.listed(id)?)))
            .collect();
        if !listed.is_empty() {
            return listed;
        }
        let others =
            self.providers.iter().filter(|(_, entry)| entry.vendor.is_none() || entry.in_settings);
        let everyone =
            VENDORS.iter().map(|vendor| vendor.name).chain(others.map(|(name, _)| name.as_str()));
        let offers: Vec<String> =
            everyone.filter(|_| reach.anywhere).filter_map(at).filter(genuine).collect();
        let usable = offers.iter().find(|model| self.has_key(model));
        // With no key anywhere, the maker's fault says which to set. A Claude id falls to its alias instead.
        Vec::from_iter(usable.or(offers.first().filter(|_| family(id).is_none())).cloned())
    }

    /// What a name that means nothing stands for: in a simulation, a model all the same.
    pub fn simulated_model(&self, name: &str) -> Option<String> {
        self.gateway.as_ref()?;
        Some(if name.contains('/') { name.to_owned() } else { format!("{SIMULATED}/{name}") })
    }

    /// Every model that the settings or pi's file list, as `provider/id`.
    pub fn listed(&self) -> impl Iterator<Item = String> {
        (self.providers.iter()).flat_map(|(name, entry)| {
            entry.provider.models.keys().map(move |id| format!("{name}/{id}"))
        })
    }

    /// Unlike `check`, this answers in a simulation as it would outside one.
    fn has_key(&self, model: &str) -> bool {
        let provider = model.split_once('/').and_then(|(provider, _)| self.providers.get(provider));
        provider
            .and_then(|entry| entry.provider.api_key.as_ref())
            .is_none_or(|key| key.peek(&self.environment).is_ok())
    }

    /// The id under which a provider serves `id`.
    fn served_id<'a>(&'a self, entry: &'a Entry, id: &'a str) -> Option<&'a str> {
        let stocked = entry.vendor.and_then(|vendor| {
            vendor.family_id(&self.environment, id).or_else(|| match vendor.stock {
                Stock::Own(prefixes) => {
                    prefixes.iter().any(|prefix| id.starts_with(prefix)).then_some(id)
                }
                Stock::Resold => shipped::find(id).map(|shipped| shipped.name.as_str()),
            })
        });
        stocked.or_else(|| entry.listed(id))
    }
}

impl Entry {
    /// `id` if it is listed; or for a family's alias, the last listed model of that family.
    fn listed(&self, id: &str) -> Option<&str> {
        let mut ids = self.provider.models.keys().map(String::as_str);
        ids.clone()
            .find(|&listed| listed == id)
            .or_else(|| ids.rfind(|listed| family(listed) == Some(id)))
    }
}
