//! Setting up and maintaining Muleteer: routes, Smart Routing, backups, pruning and `doctor`.

mod archive;
mod backup;
mod doctor;
mod keyless;
mod prune;
mod restore;
pub mod routes;
mod staging;
pub mod triage;

use std::io;
use std::path::Path;

use muleteer_config::{Catalog, Services, Settings, looks_secret};
use muleteer_core::{Fault, FaultKind};
use secrecy::SecretString;

pub use self::archive::Part;
pub use self::backup::{Backup, BackupKind, Created};
pub use self::doctor::{Check, Diagnosis, Severity};
pub use self::prune::{Pruned, PrunedRun};
pub use self::restore::{Restore, Restored};
use crate::App;

impl App {
    /// Every key that can be known, even while the settings are broken.
    pub(crate) fn known_keys(&self) -> Vec<SecretString> {
        let settings = Settings::load(&self.folders, &self.place.root, self.trust_once);
        let settings = settings.unwrap_or_default();
        let catalog = self.catalog(&settings);
        let services = Services::load(&settings, &self.environment, &self.place.root);
        let variables = (self.environment.iter())
            .filter(|(name, _)| looks_secret(&name.to_string_lossy()))
            .map(|(_, value)| value.to_string_lossy().as_ref().into());
        let keys = (catalog.iter().flat_map(Catalog::secrets))
            .chain(services.into_iter().flat_map(|services| services.secrets));
        keys.chain(variables).collect()
    }
}

fn cannot(what: &'static str, path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| {
        Fault::new(FaultKind::Workspace, format!("cannot {what} {}: {error}", path.display()))
            .hint("check the path, its permissions and the free space")
    }
}
