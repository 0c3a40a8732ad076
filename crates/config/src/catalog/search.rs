//! Finds the providers of a model that is named without one.

use muleteer_core::{Fault, text};

use super::vendor::BareIds;
use super::{Catalog, KnownProvider, SIMULATED, VENDORS, shipped};

/// The aliases that scripts use, from the smallest model to the largest.
pub const FAMILIES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

/// Claude Code's suffix for asking for a larger window. It is no part of the id.
pub(super) const LONG_WINDOW: &str = "[1m]";

/// Which providers may serve a bare model id, besides those that list it in the settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct SearchScope<'a> {
    /// The provider to ask first.
    pub home: Option<&'a str>,
    /// Whether every other provider may serve it. Set only for names that the user wrote: a script must
    /// not reach a provider just because its key is in the environment.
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
    /// The equally good matches for the bare `id`, as `provider/id`.
    pub fn search(&self, id: &str, scope: SearchScope<'_>) -> Vec<String> {
        let id = id.trim_end_matches(LONG_WINDOW);
        let at = |provider: &str| {
            let found = self.served_id(self.providers.get(provider)?, id)?;
            Some(format!("{provider}/{found}"))
        };
        // A provider with no Claude models has substitutes for the families, which apply only if it is
        // `scope.home`.
        let is_same_family = |model: &String| family(id).is_none() || family(model).is_some();

        if let Some(model) = scope.home.and_then(at) {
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
        let served: Vec<String> =
            everyone.filter(|_| scope.anywhere).filter_map(at).filter(is_same_family).collect();
        let usable = served.iter().find(|model| self.has_key(model));
        // With no key anywhere, the first match is returned so that its fault names the key to set. A
        // Claude id falls back to its alias instead.
        Vec::from_iter(usable.or(served.first().filter(|_| family(id).is_none())).cloned())
    }

    /// The fault for `provider/id` when no provider has that name. Its hint says what to write instead.
    pub fn unknown_provider_of(&self, provider: &str, id: &str) -> Fault {
        let fault = self.unknown_provider(provider);
        let names = self.providers.keys().map(String::as_str);
        if self.pi_fault.is_some() || text::nearest(provider, names).is_some() {
            return fault;
        }
        let mut hint = format!("define it under [providers.{provider}] in the settings, or ");
        hint += fault.hint.as_deref().unwrap_or_default();
        let is_reseller = |name: &&str| {
            let vendor = self.providers.get(*name).and_then(|entry| entry.vendor);
            vendor.is_some_and(|vendor| matches!(vendor.bare_ids, BareIds::Resold))
        };
        if let Some(reseller) = self.providers_in_use().find(is_reseller) {
            let there = shipped::find(id).map_or(format!("{provider}/{id}"), |it| it.name.clone());
            hint += &format!("; to use {reseller}, write `{reseller}/{there}`");
        }
        fault.hint(hint)
    }

    /// In a simulation, the model that serves an unknown `name`.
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
    fn served_id<'a>(&'a self, entry: &'a KnownProvider, id: &'a str) -> Option<&'a str> {
        // What comes before a slash names a provider, and a vendor must not take that provider's place.
        let from_vendor = entry.vendor.filter(|_| !id.contains('/')).and_then(|vendor| {
            vendor.family_id(&self.environment, id).or_else(|| match vendor.bare_ids {
                BareIds::Own(prefixes) => {
                    prefixes.iter().any(|prefix| id.starts_with(prefix)).then_some(id)
                }
                BareIds::Resold => shipped::find(id).map(|shipped| shipped.name.as_str()),
            })
        });
        from_vendor.or_else(|| entry.listed(id))
    }
}

impl KnownProvider {
    /// `id` if it is listed; or for a family's alias, the last listed model of that family.
    fn listed(&self, id: &str) -> Option<&str> {
        let mut ids = self.provider.models.keys().map(String::as_str);
        ids.clone()
            .find(|&listed| listed == id)
            .or_else(|| ids.rfind(|listed| family(listed) == Some(id)))
    }
}
