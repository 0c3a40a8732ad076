//! The providers that need nothing but a key in the environment.

use muleteer_core::{Api, Auth};

use crate::Environment;
use crate::secret::Secret;
use crate::settings::{ApiName, Provider};

const OPENAI_ORIGIN: &str = "https://api.openai.com";

#[derive(Debug)]
pub(super) struct Vendor {
    pub(super) name: &'static str,
    pub(super) api: ApiName,
    origin: &'static str,
    path: &'static str,
    address_variables: &'static [&'static str],
    /// The variables for its key. The first that is set is used, and the last is the one that hints
    /// name.
    pub(super) keys: &'static [(&'static str, Option<Auth>)],
    /// The vendor's id for each of [`super::FAMILIES`].
    families: [&'static str; 4],
    pub(super) bare_ids: BareIds,
}

/// Which bare ids a vendor serves.
#[derive(Debug)]
pub(super) enum BareIds {
    /// The vendor's own models, whose ids have these prefixes.
    Own(&'static [&'static str]),
    /// The models in the shipped data, as `maker/id`.
    Resold,
}

/// In order of preference.
pub(super) static VENDORS: [Vendor; 3] = [
    Vendor {
        name: "anthropic",
        api: ApiName::Supported(Api::Messages),
        origin: "https://api.anthropic.com",
        path: "",
        address_variables: &["ANTHROPIC_BASE_URL"],
        keys: &[("ANTHROPIC_AUTH_TOKEN", Some(Auth::Bearer)), ("ANTHROPIC_API_KEY", None)],
        families: ["claude-haiku-4-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2"],
        bare_ids: BareIds::Own(&["claude-"]),
    },
    Vendor {
        name: "openai",
        api: ApiName::OpenAi,
        origin: OPENAI_ORIGIN,
        path: "/v1",
        address_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        keys: &[("OPENAI_API_KEY", None)],
        // OpenAI's later models do not call tools over Chat Completions, which a gateway gets.
        families: ["gpt-6-luna", "gpt-6-sol", "gpt-6-sol", "gpt-6-sol"],
        bare_ids: BareIds::Own(&["gpt-", "o1", "o3", "o4"]),
    },
    Vendor {
        name: "openrouter",
        api: ApiName::Supported(Api::Completions),
        origin: "https://openrouter.ai",
        path: "/api/v1",
        address_variables: &["OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"],
        keys: &[("OPENROUTER_API_KEY", None)],
        families: [
            "anthropic/claude-haiku-4.5",
            "anthropic/claude-sonnet-5.5",
            "anthropic/claude-opus-5.5",
            "anthropic/claude-fable-5.2",
        ],
        bare_ids: BareIds::Resold,
    },
];

impl Vendor {
    /// The provider as the environment sets it up. If no key is set, the provider refers to the
    /// variable to set.
    pub(super) fn provider(&self, environment: &Environment) -> Provider {
        let key = self.key(environment).or(self.keys.last().copied());
        let usual_address = || format!("{}{}", self.origin, self.path);
        Provider {
            api: Some(self.api.clone()),
            base_url: Some(self.own_address(environment).map_or_else(usual_address, str::to_owned)),
            api_key: key.map(|(variable, _)| Secret::variable(variable)),
            auth: key.and_then(|(_, auth)| auth),
            ..Provider::default()
        }
    }

    /// The variable that holds the vendor's key, and its header if that is not the protocol's default.
    pub(super) fn key(&self, environment: &Environment) -> Option<(&'static str, Option<Auth>)> {
        self.keys.iter().copied().find(|(variable, _)| environment.get(variable).is_some())
    }

    /// The base URL from the environment, if one is set.
    pub(super) fn own_address<'a>(&self, environment: &'a Environment) -> Option<&'a str> {
        self.address_variables.iter().find_map(|variable| environment.get(variable)).map(str::trim)
    }

    /// Whether `address` is the vendor's own, and not a gateway's.
    pub(super) fn is_at(&self, address: &str) -> bool {
        is_under(self.origin, address)
    }

    /// The id to use when nothing names one.
    pub(super) fn default_id<'a>(&self, environment: &'a Environment) -> Option<&'a str> {
        let chosen = self.choice(environment, "MODEL").unwrap_or("sonnet");
        self.family_id(environment, chosen).or(Some(chosen))
    }

    /// The vendor's id for `family`, or `None` if that is not one of [`super::FAMILIES`].
    pub(super) fn family_id<'a>(
        &self,
        environment: &'a Environment,
        family: &str,
    ) -> Option<&'a str> {
        let (_, usual) =
            super::FAMILIES.into_iter().zip(self.families).find(|&(name, _)| name == family)?;
        self.choice(environment, &format!("DEFAULT_{family}_MODEL")).or(Some(usual))
    }

    /// Reads a variable such as `ANTHROPIC_MODEL`, by which people point other tools at a gateway's models.
    fn choice<'a>(&self, environment: &'a Environment, suffix: &str) -> Option<&'a str> {
        let id = environment.get(&format!("{}_{suffix}", self.name).to_uppercase())?;
        Some(id.trim().trim_end_matches(super::search::LONG_WINDOW))
    }
}

/// Responses at OpenAI's own address. Servers that imitate OpenAI often have only Chat Completions.
pub(super) fn openai_api(address: &str) -> Api {
    if is_under(OPENAI_ORIGIN, address) && !address.contains("/chat/completions") {
        Api::Responses
    } else {
        Api::Completions
    }
}

fn is_under(origin: &str, address: &str) -> bool {
    address.strip_prefix(origin).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
