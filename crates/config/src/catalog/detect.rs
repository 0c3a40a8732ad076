//! The model to use when the settings name none.

use muleteer_core::{Fault, FaultKind};

use super::{Catalog, LOGIN, VENDORS, Vendor};
use crate::secret::{Secret, Unavailable};
use crate::{Environment, Folders, Settings};

/// The model to ask of each program's sign-in.
const LOGINS: [(&str, &str); 2] = [("claude", "sonnet"), ("pi", "default")];

/// A default that Muleteer found for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detected {
    /// `provider/id`.
    pub model: String,
    /// Tells the user which model was chosen, and why.
    pub notice: Option<String>,
}

impl Detected {
    fn because(model: String, reason: &str) -> Self {
        Self {
            notice: Some(format!("no default model is set, so using {model} ({reason})")),
            model,
        }
    }
}

impl Catalog {
    /// Whether `model` is reached through a runner's own sign-in.
    pub fn is_login(model: &str) -> bool {
        model.split_once('/').is_some_and(|(provider, _)| provider == LOGIN)
    }

    /// The last resort when nothing is [`detected`](Self::detected): the sign-in of an installed `program`.
    ///
    /// Returns `None` if any provider is configured, even a broken one: that user did not mean to spend
    /// a subscription.
    pub fn detect_login(&self, program: &str) -> Option<Detected> {
        let untouched =
            self.pi_fault.is_none() && self.providers.values().all(|entry| !entry.in_settings);
        let (_, id) = LOGINS.iter().find(|(known, _)| untouched && *known == program)?;
        self.environment.program(program)?;
        Some(Detected::because(format!("{LOGIN}/{id}"), &format!("`{program}` is installed")))
    }

    /// Looks in the settings, then for a key, then among `pi_models`.
    pub(super) fn detect(&self, settings: &Settings, pi_models: &[String]) -> Option<Detected> {
        let own_providers =
            settings.providers.iter().filter(|(_, provider)| provider.base_url.is_some());
        let own_models: Vec<String> = own_providers
            .flat_map(|(name, provider)| {
                provider.models.keys().map(move |id| format!("{name}/{id}"))
            })
            .collect();
        if let [only] = own_models.as_slice() {
            return Some(Detected::because(only.clone(), "the only model in the settings"));
        }

        let with_key: Vec<_> =
            VENDORS.iter().filter_map(|vendor| self.default_of(vendor)).collect();
        if let Some((model, variable)) =
            with_key.iter().find_map(|(model, key)| Some((model, key.variables().next()?)))
        {
            return Some(Detected::because(model.clone(), &format!("found {variable}")));
        }

        let mut from_pi = pi_models.iter().chain(with_key.iter().map(|(model, _)| model));
        // With none usable, the first one's fault says what is missing.
        let model = from_pi.find(|model| self.check(model).is_ok()).or(pi_models.first())?;
        Some(Detected::because(model.clone(), "found in pi's models.json"))
    }

    /// A vendor's default model and its key. `None` if the key is unset, or the vendor's name points at
    /// a gateway that lists other models.
    fn default_of(&self, vendor: &Vendor) -> Option<(String, &Secret)> {
        let provider =
            &self.providers.get(vendor.name).filter(|entry| entry.vendor.is_some())?.provider;
        let key = provider
            .api_key
            .as_ref()
            .filter(|key| !matches!(key.peek(&self.environment), Err(Unavailable::Unset(_))))?;
        let address = provider.base_url.as_deref()?;
        let moved = !vendor.is_at(address) && vendor.own_address(&self.environment).is_none();
        let id = vendor
            .default_id(&self.environment)
            .filter(|_| !moved || provider.models.is_empty())?;
        Some((format!("{}/{id}", vendor.name), key))
    }
}

/// The fault for having no model, which says how to get one.
pub(super) fn no_model_fault(
    settings: &Settings,
    environment: &Environment,
    folders: &Folders,
) -> Fault {
    let file = folders.settings_file();
    if let Some(provider) = settings.providers.keys().next() {
        return Fault::new(FaultKind::Settings, "no default model is set").hint(format!(
            "pass --model {provider}/MODEL, or set `model` under [programs.default] in {}",
            file.display()
        ));
    }
    let installed = LOGINS.iter().find(|(program, _)| environment.program(program).is_some());
    let remark = installed.map(|(program, _)| {
        format!(" (`{program}` is installed, and `--runner {program}` would use its sign-in)")
    });
    Fault::new(FaultKind::Settings, format!("no model is set up{}", remark.unwrap_or_default())).hint(format!(
        "set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, or add a provider to {} or to pi's \
         models.json; to try Muleteer with no key, pass --simulate",
        file.display()
    ))
}
