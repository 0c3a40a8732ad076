//! Questions about one provider.

use super::{Catalog, pi};
use crate::Folders;
use crate::secret::Secret;

impl Catalog {
    /// The model that pi would take of `provider`, or else the first that the settings list, as `provider/id`.
    pub fn first_model(&self, provider: &str, folders: &Folders) -> Option<String> {
        let in_pi = pi::read(&self.environment, folders).unwrap_or_default().listed;
        let is_its = |model: &String| model.split_once('/').is_some_and(|(of, _)| of == provider);
        in_pi.into_iter().chain(self.listed()).find(is_its)
    }

    /// Whether `provider` reads its key from `variable`.
    pub fn takes_key_from(&self, provider: &str, variable: &str) -> bool {
        let key = self.providers.get(provider).and_then(|entry| entry.provider.api_key.as_ref());
        key.into_iter().flat_map(Secret::variables).any(|name| name == variable)
    }
}
