//! Changes to the providers of one settings file.

use muleteer_core::Fault;
use toml_edit::{Table, value};

use super::SettingsDocument;
use crate::ImportedProvider;

impl SettingsDocument {
    /// Adds a provider that speaks Chat Completions.
    pub fn create_provider(&mut self, gateway: &ImportedProvider) -> Result<(), Fault> {
        let mut table = Table::new();
        table.insert("api", value("openai-completions"));
        table.insert("base_url", value(&gateway.base_url));
        if let Some(variable) = &gateway.key_variable {
            table.insert("api_key", value(format!("env:{variable}")));
        }
        self.insert("providers", &gateway.name, table)
    }
}
