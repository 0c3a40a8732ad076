//! Every provider that can be named: those in the settings, the well-known ones, and pi's.

mod advertised;
mod cache;
mod detect;
pub(crate) mod endpoint;
mod keys;
mod model;
mod pi;
mod provider;
mod search;
mod shipped;
mod vendor;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Key, Model, Price};
use parking_lot::Mutex;

pub use self::cache::KnownModel;
use self::cache::ModelList;
pub use self::detect::Detected;
pub use self::keys::looks_secret;
pub use self::model::ModelFacts;
pub use self::search::{FAMILIES, SearchScope, family};
use self::vendor::{VENDORS, Vendor};
use crate::settings::Provider;
use crate::{Environment, Folders, Settings};

/// The provider of models that a runner reaches through its own sign-in.
pub(crate) const LOGIN: &str = "login";
/// The provider that a simulation uses if none is set up.
const SIMULATED: &str = "simulated";

/// The providers, and what is known of their models.
#[derive(Debug)]
pub struct Catalog {
    providers: BTreeMap<String, KnownProvider>,
    /// Providers that others of the same name replaced. Their keys still need hiding.
    replaced: Vec<Provider>,
    /// The default model, or the fault that explains how to set one up.
    detected: Result<Detected, Fault>,
    /// A fault in pi's file, which is reported only when a model may have been in that file.
    pi_fault: Option<Fault>,
    environment: Environment,
    /// The folder that caches `model_lists`.
    cache: PathBuf,
    model_lists: BTreeMap<String, ModelList>,
    /// Where every request goes in a simulation.
    gateway: Option<String>,
    /// Steps run on other machines, which have their own keys.
    keys_elsewhere: bool,
    ready: Mutex<HashMap<String, Arc<Model>>>,
}

/// A provider, and where its definition came from.
#[derive(Debug)]
struct KnownProvider {
    provider: Provider,
    vendor: Option<&'static Vendor>,
    in_settings: bool,
}

impl Catalog {
    /// Gathers the providers. Runs no command, and needs no key.
    pub fn new(
        settings: &Settings,
        environment: &Environment,
        folders: &Folders,
    ) -> Result<Self, Fault> {
        let (pi, pi_fault) = match pi::read(environment, folders) {
            Ok(pi) => (pi, None),
            Err(fault) => (pi::Models::default(), Some(fault)),
        };
        let vendors = VENDORS.iter().map(|vendor| {
            let entry = KnownProvider {
                provider: vendor.provider(environment),
                vendor: Some(vendor),
                in_settings: false,
            };
            (vendor.name.to_owned(), entry)
        });
        let mut catalog = Self {
            providers: vendors.collect(),
            replaced: Vec::new(),
            detected: Err(detect::no_model_fault(settings, environment, folders)),
            pi_fault,
            environment: environment.clone(),
            cache: folders.inventories(),
            model_lists: BTreeMap::new(),
            gateway: None,
            keys_elsewhere: false,
            ready: Mutex::default(),
        };
        for (name, provider) in pi.providers {
            catalog.add_from_pi(name, provider);
        }
        for (name, provider) in &settings.providers {
            catalog.add_from_settings(name, provider.clone()).map_err(|(key, fault)| {
                let path: Vec<&str> = ["providers", name].into_iter().chain(key).collect();
                settings.at_setting(&path, fault)
            })?;
        }
        catalog.model_lists = catalog.read_model_lists();
        if let Some(detected) = catalog.detect(settings, &pi.listed) {
            catalog.detected = Ok(detected);
        }
        Ok(catalog)
    }

    /// Sends every model's requests to the gateway, with no key and no header.
    #[must_use]
    pub fn simulated(self, gateway_url: &str) -> Self {
        let fallback = Detected { model: format!("{SIMULATED}/model"), notice: None };
        Self {
            detected: Ok(self.detected.unwrap_or(fallback)),
            gateway: Some(gateway_url.to_owned()),
            ready: Mutex::default(),
            ..self
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.gateway.is_some()
    }

    /// The start of the path of each request for `provider`, by which a simulator tells providers apart.
    pub fn simulated_path(provider: &str) -> String {
        format!("/{}", Key::of(provider.into()).as_str())
    }

    /// Lets a model be used although this machine has no key for it, because steps run on other
    /// machines.
    #[must_use]
    pub fn keys_elsewhere(self, keys_elsewhere: bool) -> Self {
        Self { keys_elsewhere, ..self }
    }

    /// The address, key and limits of `provider/id`.
    ///
    /// The first call for a provider of pi's may run its key command, and block for ten seconds. Async
    /// code calls [`Self::load_model`].
    pub fn model(&self, name: &str) -> Result<Arc<Model>, Fault> {
        if let Some(model) = self.ready.lock().get(name) {
            return Ok(Arc::clone(model));
        }
        let model = Arc::new(self.resolve(name).model()?);
        self.ready.lock().insert(name.to_owned(), Arc::clone(&model));
        Ok(model)
    }

    /// Like [`Self::model`], but runs any key command off the async threads.
    pub async fn load_model(self: &Arc<Self>, name: &str) -> Result<Arc<Model>, Fault> {
        // A wide fan-out would otherwise start a thread for each of its steps.
        if self.ready.lock().contains_key(name) || !self.resolve(name).has_pending_command() {
            return self.model(name);
        }
        let (catalog, name) = (Arc::clone(self), name.to_owned());
        muleteer_os::blocking(move || catalog.model(&name)).await
    }

    /// Why `provider/id` cannot be called, as far as that shows without running a command.
    pub fn check(&self, name: &str) -> Result<(), Fault> {
        self.resolve(name).check()
    }

    /// What routing needs to know of `provider/id`. Needs no key.
    pub fn facts(&self, name: &str) -> ModelFacts {
        self.resolve(name).facts()
    }

    /// What `provider/id` costs, if that is known. Needs no key.
    pub fn price(&self, name: &str) -> Option<Price> {
        self.facts(name).price
    }

    /// The model for steps that nothing else routes.
    ///
    /// # Errors
    /// Nothing is set up. The fault explains the choices.
    pub fn detected(&self) -> Result<&Detected, Fault> {
        self.detected.as_ref().map_err(|fault| self.pi_fault.as_ref().unwrap_or(fault).clone())
    }

    /// Whether a model's name may start with `provider/`.
    pub fn has_provider(&self, provider: &str) -> bool {
        provider == LOGIN || self.providers.contains_key(provider)
    }

    /// The fault for an unknown provider, with the nearest name as a hint.
    pub fn unknown_provider(&self, provider: &str) -> Fault {
        let fault = Fault::new(FaultKind::Settings, format!("no provider is named `{provider}`"));
        match &self.pi_fault {
            Some(broken) => fault.hint(format!("pi's providers could not be read: {broken}")),
            None => fault.suggest(provider, self.providers.keys().map(String::as_str)),
        }
    }

    /// pi's entry amends a well-known provider, unless the environment has set that one up in its own way.
    fn add_from_pi(&mut self, name: String, provider: Provider) {
        let Some(KnownProvider { provider: known, vendor: Some(vendor), .. }) =
            self.providers.get_mut(&name)
        else {
            self.providers
                .insert(name, KnownProvider { provider, vendor: None, in_settings: false });
            return;
        };
        let conflicts = |(variable, _): (&str, _)| {
            let other_key = provider
                .api_key
                .as_ref()
                .is_some_and(|key| key.variables().all(|name| name != variable));
            other_key || vendor.own_address(&self.environment).is_some()
        };
        if vendor.key(&self.environment).is_some_and(conflicts) {
            self.replaced.push(provider);
        } else {
            *known = provider.over(std::mem::take(known));
        }
    }

    /// A provider with an address inherits no key, so that no key goes where the user did not send it.
    /// A provider without an address amends the detected one of its name. An error names the setting at
    /// fault.
    fn add_from_settings(
        &mut self,
        name: &str,
        provider: Provider,
    ) -> Result<(), (Option<&'static str>, Fault)> {
        let refuse =
            |message, hint| Err((None, Fault::new(FaultKind::Settings, message).hint(hint)));
        if name.is_empty() || name.contains('/') || name.starts_with('#') || name == LOGIN {
            return refuse(
                format!("a provider cannot be named `{name}`"),
                "choose another name, without `/` or `#`",
            );
        }
        let known = self.providers.remove(name);
        self.replaced.extend(known.as_ref().map(|known| known.provider.clone()));
        let entry = match (&provider.base_url, known) {
            (None, Some(known)) => KnownProvider {
                provider: provider.over(known.provider),
                in_settings: true,
                ..known
            },
            (None, None) => {
                return refuse(
                    format!("provider `{name}` has no `base_url`"),
                    "add `base_url = \"https://...\"`",
                );
            }
            (Some(address), known) => {
                endpoint::check(name, address, provider.allow_http)
                    .map_err(|fault| (Some("base_url"), fault))?;
                let vendor = VENDORS.iter().find(|vendor| vendor.is_at(address));
                let api = provider
                    .api
                    .clone()
                    .or_else(|| known?.provider.api)
                    .or(vendor.map(|v| v.api.clone()));
                let each_has_api = !provider.models.is_empty()
                    && provider.models.values().all(|m| m.api.is_some());
                if api.is_none() && !each_has_api {
                    return refuse(format!("provider `{name}` has no `api`"), model::CHOOSE_API);
                }
                KnownProvider { provider: Provider { api, ..provider }, vendor, in_settings: true }
            }
        };
        self.providers.insert(name.to_owned(), entry);
        Ok(())
    }
}
