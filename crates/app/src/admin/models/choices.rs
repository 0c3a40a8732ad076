//! What a route can be made of, for those who pick instead of typing.

use muleteer_config::{FAMILIES, KnownModel};
use muleteer_core::{Fault, Profile, Thinking};

use crate::App;
use crate::admin::settings;

/// A name that a route may give as its model.
#[derive(Clone, Debug)]
pub enum ModelChoice {
    /// A provider's model.
    Model(KnownModel),
    /// A model that the runner reaches through its own sign-in.
    Login(String),
    /// An alias.
    Alias {
        /// As a route writes it.
        name: String,
        /// What it stands for.
        meaning: String,
    },
    /// A group, with its `#`.
    Group(String),
}

impl ModelChoice {
    /// As a route writes it.
    pub fn name(&self) -> &str {
        match self {
            Self::Model(known) => &known.model,
            Self::Login(name) | Self::Alias { name, .. } | Self::Group(name) => name,
        }
    }
}

/// What `runner` can serve, or what any can.
pub async fn choices(app: &App, runner: Option<&Profile>) -> Result<Vec<ModelChoice>, Fault> {
    let settings = settings::load(app)?;
    let signs_in = runner.is_some_and(|runner| runner.signs_in);
    let known = match super::list(app, "").await {
        Ok(report) => report.models,
        // A sign-in needs no provider.
        Err(_) if signs_in => Vec::new(),
        Err(fault) => return Err(fault),
    };
    let catalog = settings::catalog(app, &settings)?;
    let spoken = runner.and_then(|runner| runner.only_api);
    let models = known.into_iter().filter(|known| {
        spoken.zip(catalog.facts(&known.model).api).is_none_or(|(one, other)| one == other)
    });
    let logins = FAMILIES.iter().filter(|_| signs_in).map(|family| format!("login/{family}"));
    let aliases =
        settings.aliases.into_iter().map(|(name, meaning)| ModelChoice::Alias { name, meaning });
    Ok((models.map(ModelChoice::Model))
        .chain(logins.map(ModelChoice::Login))
        .chain(aliases)
        .chain(settings.groups.keys().map(|name| ModelChoice::Group(format!("#{name}"))))
        .collect())
}

/// The levels that are worth choosing among: none if `model` cannot reason, and all if that is unknown.
pub fn thinking_levels(app: &App, model: &str) -> Result<Vec<Thinking>, Fault> {
    let settings = settings::load(app)?;
    let meanings =
        std::iter::successors(Some(model), |name| settings.aliases.get(*name).map(String::as_str));
    // Aliases may loop.
    let model = meanings.take(settings.aliases.len() + 1).last().unwrap_or(model);
    Ok(match settings::catalog(app, &settings)?.facts(model).thinking_levels {
        Some(levels) if levels.len() < 2 => Vec::new(),
        levels => levels.unwrap_or_else(|| Thinking::ALL.into()),
    })
}
