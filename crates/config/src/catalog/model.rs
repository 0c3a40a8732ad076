//! Resolves a model's name to its facts, address and key.

use muleteer_core::{Api, Auth, Credential, Fault, FaultKind, Key, Model, Price, Quirks, Thinking};
use secrecy::ExposeSecret;

use super::{Catalog, LOGIN, SIMULATED, VENDORS, endpoint, shipped, vendor};
use crate::secret::{Secret, Unavailable};
use crate::settings::{ApiName, ModelEntry, Provider};

pub(super) const CHOOSE_API: &str =
    "set `api` to \"openai-completions\", \"openai-responses\" or \"anthropic-messages\"";

/// What routing needs to know of a model. A field is `None` if it is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelFacts {
    pub api: Option<Api>,
    /// Input and output together, in tokens.
    pub context_window: Option<u64>,
    /// In ascending order. Empty if the model cannot reason.
    pub thinking_levels: Option<Vec<Thinking>>,
    /// Dollars per million tokens.
    pub price: Option<Price>,
    /// How many steps the model's provider takes at once.
    pub concurrency: Option<usize>,
    /// A fingerprint of the model's address and key.
    pub account: String,
}

/// One model, merged from the settings, the shipped data and its provider's list.
pub(super) struct ResolvedModel<'a> {
    catalog: &'a Catalog,
    provider_name: &'a str,
    provider: Option<&'a Provider>,
    id: &'a str,
    pub(super) entry: ModelEntry,
}

impl Catalog {
    pub(super) fn resolve<'a>(&'a self, name: &'a str) -> ResolvedModel<'a> {
        let (provider_name, id) = name.split_once('/').unwrap_or((SIMULATED, name));
        let provider = self.providers.get(provider_name).map(|entry| &entry.provider);
        let mut entry =
            provider.and_then(|provider| provider.models.get(id)).cloned().unwrap_or_default();
        if let Some(provider) = provider {
            let shared = ModelEntry {
                api: provider.api.clone(),
                base_url: provider.base_url.clone(),
                headers: provider.headers.clone(),
                quirks: provider.quirks,
                ..ModelEntry::default()
            };
            entry = entry.over(shared);
        }
        // A gateway knows its own prices, but may only guess at a model's limits.
        let advertised = self.advertised(provider_name, id).unwrap_or_default();
        entry.price = entry.price.or(advertised.price);
        if let Some(shipped) = shipped::find(id) {
            let direct = entry.base_url.as_ref().is_some_and(|address| {
                VENDORS
                    .iter()
                    .any(|vendor| vendor.is_at(address) && shipped.name.starts_with(vendor.name))
            });
            let mut known = shipped.entry.clone();
            if shipped.tools_need_thinking_off && direct && api_of(&entry) != Some(Api::Responses) {
                known.thinking_levels = Some(vec![Thinking::Off]);
            }
            entry = entry.over(known);
        }
        entry = entry.over(advertised);
        if provider_name == SIMULATED && provider.is_none() {
            entry.thinking_levels.get_or_insert(Thinking::ALL.into());
        }
        ResolvedModel { catalog: self, provider_name, provider, id, entry }
    }
}

fn api_of(entry: &ModelEntry) -> Option<Api> {
    match entry.api.as_ref()? {
        ApiName::Supported(api) => Some(*api),
        ApiName::OpenAi => entry.base_url.as_deref().map(vendor::openai_api),
        ApiName::Other(_) => None,
    }
}

impl ResolvedModel<'_> {
    pub(super) fn facts(&self) -> ModelFacts {
        ModelFacts {
            api: self.api(),
            context_window: self.entry.context_window,
            thinking_levels: self.entry.levels(),
            price: self.entry.price,
            concurrency: self.provider.and_then(|provider| provider.concurrency),
            account: self.account(),
        }
    }

    fn api(&self) -> Option<Api> {
        api_of(&self.entry)
    }

    fn account(&self) -> String {
        let key = self.provider.and_then(|provider| provider.api_key.as_ref());
        // The provider's name takes the place of a key that is missing, or that a command prints.
        let key = key
            .filter(|key| matches!(key, Secret::Text(_)))
            .and_then(|key| key.fetch(&self.catalog.environment).ok());
        let key = key.as_ref().map_or(self.provider_name, ExposeSecret::expose_secret);
        let address = self.entry.base_url.as_deref().unwrap_or_default();
        Key::of([address, key].as_slice().into()).as_str()[..12].to_owned()
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.catalog.gateway.is_some() {
            return Ok(());
        }
        let (provider, ..) = self.endpoint()?;
        if self.catalog.keys_elsewhere {
            return Ok(());
        }
        let headers = self.entry.headers.iter().map(|(name, value)| (Some(name.as_str()), value));
        for (header, secret) in provider.api_key.iter().map(|key| (None, key)).chain(headers) {
            secret
                .peek(&self.catalog.environment)
                .map_err(|why| self.missing_secret(header, why))?;
        }
        Ok(())
    }

    /// Whether [`Self::model`] may have to run a command for a key or a header.
    pub(super) fn has_pending_command(&self) -> bool {
        let key = self.provider.and_then(|provider| provider.api_key.as_ref());
        let mut secrets = key.into_iter().chain(self.entry.headers.values());
        secrets.any(|secret| matches!(secret.peek(&self.catalog.environment), Ok(None)))
    }

    pub(super) fn model(&self) -> Result<Model, Fault> {
        if let Some(gateway) = &self.catalog.gateway {
            let address = format!("{gateway}{}", Catalog::simulated_path(self.provider_name));
            return Ok(self.without_key(self.api().unwrap_or(Api::Messages), &address));
        }
        let (provider, api, address) = self.endpoint()?;
        match self.with_key(provider, api, address) {
            Err(_) if self.catalog.keys_elsewhere => Ok(self.without_key(api, address)),
            loaded => loaded,
        }
    }

    fn with_key(&self, provider: &Provider, api: Api, address: &str) -> Result<Model, Fault> {
        let fetch = |header, secret: &Secret| {
            secret.fetch(&self.catalog.environment).map_err(|why| self.missing_secret(header, why))
        };

        let mut model = self.without_key(api, address);
        model.quirks = self.entry.quirks.unwrap_or_default();
        if let Some(key) = &provider.api_key {
            let usual_auth = match api {
                Api::Messages => Auth::XApiKey,
                Api::Completions | Api::Responses => Auth::Bearer,
            };
            model.credential = Some(Credential {
                key: fetch(None, key)?,
                auth: provider.auth.unwrap_or(usual_auth),
                source: key.variables().next().unwrap_or("apiKey in pi's models.json").to_owned(),
            });
        }
        for (name, value) in &self.entry.headers {
            model.headers.push((name.clone(), fetch(Some(name), value)?));
        }
        Ok(model)
    }

    /// The model at `address`, with no key and no header.
    fn without_key(&self, api: Api, address: &str) -> Model {
        Model {
            provider: self.provider_name.to_owned(),
            id: self.id.to_owned(),
            api,
            base_url: address.to_owned(),
            credential: None,
            headers: Vec::new(),
            context_window: self.entry.context_window,
            max_output_tokens: self.entry.max_output_tokens,
            thinking_levels: self.entry.levels(),
            images: self.entry.images.unwrap_or(true),
            price: self.entry.price,
            quirks: Quirks::default(),
        }
    }

    fn endpoint(&self) -> Result<(&Provider, Api, &str), Fault> {
        let (name, id) = (self.provider_name, self.id);
        let fault = |message| Fault::new(FaultKind::Settings, message);
        if name == LOGIN {
            return Err(fault(format!(
                "`{name}/{id}` needs a runner with its own sign-in, and there is none"
            ))
            .hint("name the model as provider/model"));
        }
        let provider = self.provider.ok_or_else(|| self.catalog.unknown_provider(name))?;
        let choose_api = || format!("under [providers.{name}.models.\"{id}\"], {CHOOSE_API}");
        let api = match (self.api(), &self.entry.api) {
            (Some(api), _) => api,
            (None, Some(ApiName::Other(api))) => {
                return Err(fault(format!(
                    "`{name}/{id}` uses `{api}`, which Muleteer does not speak"
                ))
                .hint(choose_api()));
            }
            (None, _) => {
                return Err(fault(format!("`{name}/{id}` has no `api`")).hint(choose_api()));
            }
        };
        let address = self.entry.base_url.as_deref().ok_or_else(|| {
            fault(format!("provider `{name}` has no base URL"))
                .hint(format!("define it under [providers.{name}]"))
        })?;
        endpoint::check(name, address, provider.allow_http)?;
        Ok((provider, api, address))
    }

    /// The fault for a missing key, or for a missing value of `header`.
    fn missing_secret(&self, header: Option<&str>, why: Unavailable) -> Fault {
        let what = header.map_or_else(|| "key".to_owned(), |header| format!("`{header}` header"));
        let (why, hint) = match why {
            Unavailable::Unset(name) => {
                (format!("{name} is not set"), format!("set {name}, or choose another model"))
            }
            Unavailable::Broken(why) => (why, "correct it, or choose another model".to_owned()),
        };
        Fault::new(
            FaultKind::Authentication,
            format!("provider `{}` has no {what}: {why}", self.provider_name),
        )
        .hint(hint)
    }
}
