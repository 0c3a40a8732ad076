//! Which providers are set up, and how.

use muleteer_core::Fault;

use super::{Catalog, KnownProvider, pi};
use crate::Folders;
use crate::secret::Secret;

impl Catalog {
    /// The providers that the user has set up: well-known ones count only with their key.
    pub fn providers_in_use(&self) -> impl Iterator<Item = &str> {
        let in_use = |entry: &KnownProvider| {
            let key = entry.provider.api_key.as_ref();
            entry.in_settings
                || entry.vendor.is_none()
                || key.is_some_and(|key| key.peek(&self.environment).is_ok())
        };
        self.providers.iter().filter(move |(_, entry)| in_use(entry)).map(|(name, _)| name.as_str())
    }

    /// The model that pi would take of `provider`, or else the first that the settings list, as `provider/id`.
    pub fn first_model(&self, provider: &str, folders: &Folders) -> Option<String> {
        let in_pi = pi::read(&self.environment, folders).unwrap_or_default().listed;
        let is_from_provider =
            |model: &String| model.split_once('/').is_some_and(|(of, _)| of == provider);
        in_pi.into_iter().chain(self.listed()).find(is_from_provider)
    }

    /// Whether the settings define or amend `provider`.
    pub fn is_in_settings(&self, provider: &str) -> bool {
        self.providers.get(provider).is_some_and(|entry| entry.in_settings)
    }

    /// Where `provider`'s key comes from, in words, or why it cannot be called. Runs no command.
    pub fn key_source(&self, provider: &str) -> Result<String, Fault> {
        let entry = self.providers.get(provider).ok_or_else(|| self.unknown_provider(provider))?;
        let any_model = entry.provider.models.keys().next().map_or("any", String::as_str);
        self.check(&format!("{provider}/{any_model}"))?;
        Ok(match entry.provider.api_key.as_ref().map(|key| (key, key.variables().next())) {
            None => "it is called with no key".to_owned(),
            Some((_, Some(variable))) => format!("{variable} is set"),
            Some((Secret::Text(_), None)) => "its key is in pi's models.json".to_owned(),
            Some((Secret::Command { .. }, None)) => "a command of pi's prints its key".to_owned(),
        })
    }

    /// Whether `provider` reads its key from `variable`.
    pub fn takes_key_from(&self, provider: &str, variable: &str) -> bool {
        let key = self.providers.get(provider).and_then(|entry| entry.provider.api_key.as_ref());
        key.into_iter().flat_map(Secret::variables).any(|name| name == variable)
    }
}
