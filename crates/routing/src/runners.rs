//! Which runner can serve which model.

use muleteer_config::{Catalog, Detected};
use muleteer_core::{Api, Fault, FaultKind, Profile};

use crate::chain::BUILTIN;

/// The runner that answers to `name`.
pub(crate) fn find<'a>(name: &str, runners: &'a [Profile]) -> Result<&'a Profile, Fault> {
    let found = runners.iter().find(|runner| runner.name == name || runner.aliases.contains(&name));
    found.ok_or_else(|| {
        Fault::new(FaultKind::Settings, format!("no runner is named `{name}`"))
            .suggest(name, runners.iter().map(|runner| runner.name))
    })
}

/// The runner for `model` where none was chosen. For a sign-in, that is the first one installed.
pub(crate) fn default_for(model: &str, runners: &[Profile]) -> &'static str {
    let mut with_sign_in =
        runners.iter().filter(|runner| runner.signs_in && Catalog::is_login(model));
    let installed = with_sign_in.clone().find(|runner| runner.check().is_ok());
    installed.or_else(|| with_sign_in.next()).map_or(BUILTIN, |runner| runner.name)
}

/// The default model: what the catalog found, or else the sign-in of the `chosen` runner or of the usual one.
pub(crate) fn detect(
    catalog: &Catalog,
    chosen: Option<&str>,
    runners: &[Profile],
) -> Result<Detected, Fault> {
    catalog.detected().cloned().or_else(|choices| {
        let chosen = chosen.and_then(|name| find(name, runners).ok());
        let mut with_sign_in = runners.iter().filter(|runner| {
            runner.signs_in && chosen.is_none_or(|chosen| chosen.name == runner.name)
        });
        with_sign_in
            .find_map(|runner| catalog.detect_login(runner.name))
            .ok_or_else(|| chosen.and_then(|chosen| chosen.check().err()).unwrap_or(choices))
    })
}

/// Why `runner` cannot serve `model`. The runner's program is checked last, since that may be slow.
pub(crate) fn check(runner: &Profile, model: &str, catalog: &Catalog) -> Result<(), Fault> {
    let unfit = |why: String| {
        Fault::new(FaultKind::Settings, format!("the `{}` runner {why}", runner.name))
    };
    if Catalog::is_login(model) {
        return if runner.signs_in {
            runner.check()
        } else {
            Err(unfit(format!("has no sign-in of its own, which `{model}` needs")).hint(
                "choose the `claude` or the `pi` runner, or name the model as provider/model",
            ))
        };
    }
    catalog.check(model)?;
    if let Some((spoken, served)) = runner.only_api.zip(catalog.facts(model).api)
        && served != spoken
    {
        let (spoken, served) = (title(spoken), title(served));
        return Err(unfit(format!("speaks only {spoken}, and {model} is served over {served}"))
            .hint(format!("choose another runner, or a model that is served over {spoken}")));
    }
    runner.check()
}

fn title(api: Api) -> &'static str {
    match api {
        Api::Messages => "Anthropic Messages",
        Api::Completions => "OpenAI Chat Completions",
        Api::Responses => "OpenAI Responses",
    }
}
