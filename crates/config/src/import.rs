//! Groups from other tools: `model-groups.json`, and Pi Multi-Orchestrator's pools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muleteer_core::{Fault, FaultKind, Thinking, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::catalog::{LOGIN, endpoint};
use crate::edit::check_name;
use crate::secret::is_variable_name;
use crate::{Environment, Folders, Group, GroupRoute, Scope, Strategy, disk};

/// The groups and providers of another tool's file.
#[derive(Debug, Default)]
pub struct Import {
    /// Every name is valid for a new group.
    pub groups: Vec<(String, Group)>,
    /// The providers that the file itself defines.
    pub gateways: Vec<ImportedProvider>,
    /// What was changed or left out.
    pub notices: Vec<String>,
}

/// A provider that speaks Chat Completions.
#[derive(Debug)]
pub struct ImportedProvider {
    /// The name that the imported routes use.
    pub name: String,
    /// Already checked as the settings would check it.
    pub base_url: String,
    /// The variable that holds the provider's key.
    pub(crate) key_variable: Option<String>,
}

#[derive(Deserialize)]
struct ModelGroups {
    groups: BTreeMap<String, ModelGroup>,
}

#[derive(Deserialize)]
struct ModelGroup {
    models: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    provider: String,
    model_id: String,
    thinking_level: Option<Thinking>,
}

#[derive(Deserialize)]
struct Pools {
    #[serde(default)]
    gateways: BTreeMap<String, PoolGateway>,
    routes: BTreeMap<String, PoolRoute>,
    pools: BTreeMap<String, Pool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolGateway {
    base_url: String,
    enabled: Option<bool>,
    credential_ref: Option<CredentialRef>,
}

#[derive(Deserialize)]
struct CredentialRef {
    store: String,
    key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolRoute {
    gateway_id: String,
    remote_model_id: String,
    enabled: Option<bool>,
}

#[derive(Deserialize)]
struct Pool {
    entries: Vec<PoolEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolEntry {
    route_id: String,
    enabled: Option<bool>,
}

impl Import {
    /// Where the other tools keep their files for `scope`. The files need not exist.
    pub fn usual_files(
        scope: Scope,
        environment: &Environment,
        folders: &Folders,
        root: &Path,
    ) -> Vec<PathBuf> {
        const MODEL_GROUPS: &str = "pi-agenticoding/model-groups.json";
        if scope == Scope::Project {
            return vec![root.join(".pi").join(MODEL_GROUPS)];
        }
        let pools = (environment.path("PI_MULTI_ORCH_CONFIG_ROOT").map(Path::to_owned))
            .or_else(|| Some(folders.pi(environment)?.join("pi-multi-orchestrator")));
        let groups = folders.home.as_ref().map(|home| home.join(".pi/agent").join(MODEL_GROUPS));
        groups.into_iter().chain(pools.map(|root| root.join("config.json"))).collect()
    }

    /// Reads `file`, and tells its format from its contents.
    pub fn read(file: &Path) -> Result<Self, Fault> {
        let refuse = |problem: String| {
            Fault::new(FaultKind::Usage, format!("{}: {problem}", file.display()))
                .hint("give a model-groups.json, or Pi Multi-Orchestrator's config.json")
        };
        let json: Value =
            disk::read_json(file)?.ok_or_else(|| refuse("there is no such file".into()))?;
        // The pools' file may wrap its settings in a record of when they were saved.
        let json = json.get("config").filter(|inner| inner.get("pools").is_some()).unwrap_or(&json);
        let mut import = Self::default();
        let read = if json.get("pools").is_some() {
            parse(json, "schemaVersion", 2).and_then(|pools| import.add_pools(pools))
        } else {
            parse(json, "version", 1).and_then(|groups| import.add_model_groups(groups))
        };
        read.map(|()| import).map_err(refuse)
    }

    fn add_model_groups(&mut self, file: ModelGroups) -> Result<(), String> {
        for (name, group) in file.groups {
            let routes = group.models.into_iter().map(|member| {
                Ok(GroupRoute {
                    thinking: member.thinking_level,
                    ..route(&member.provider, &member.model_id)?
                })
            });
            let routes = routes.collect::<Result<_, String>>()?;
            self.add(&name, Group { strategy: Strategy::Random, routes })?;
        }
        Ok(())
    }

    fn add_pools(&mut self, file: Pools) -> Result<(), String> {
        for (name, pool) in file.pools {
            let mut routes = Vec::new();
            for entry in pool.entries {
                let Some(found) = file.routes.get(&entry.route_id) else {
                    self.notices.push(format!(
                        "pool `{name}` names the missing route `{}`, which is left out",
                        entry.route_id
                    ));
                    continue;
                };
                let gateway =
                    file.gateways.get(&found.gateway_id).and_then(|gateway| gateway.enabled);
                let enabled = ![entry.enabled, found.enabled, gateway].contains(&Some(false));
                routes.push(GroupRoute {
                    enabled,
                    ..route(&found.gateway_id, &found.remote_model_id)?
                });
            }
            // Every file has all three pools, and an empty group would fail the steps that inherit today.
            if routes.is_empty() {
                self.notices.push(format!("pool `{name}` is empty, so it is left out"));
            } else {
                self.add(&name, Group { strategy: Strategy::Priority, routes })?;
            }
        }
        for (name, PoolGateway { base_url, credential_ref, .. }) in file.gateways {
            let is_variable =
                |key: &CredentialRef| key.store == "env" && is_variable_name(&key.key);
            if check_name(&name).is_ok()
                && name != LOGIN
                && endpoint::check(&name, &base_url, false).is_ok()
                && credential_ref.as_ref().is_none_or(is_variable)
            {
                let key_variable = credential_ref.map(|reference| reference.key);
                self.gateways.push(ImportedProvider { name, base_url, key_variable });
            } else {
                self.notices.push(format!(
                    "the name, address or key of gateway `{name}` cannot be carried over; define it under [providers]"
                ));
            }
        }
        Ok(())
    }

    fn add(&mut self, given: &str, group: Group) -> Result<(), String> {
        let given = given.trim();
        let name = if check_name(given).is_ok() { given.to_owned() } else { text::slug(given) };
        if check_name(&name).is_err() || self.groups.iter().any(|(taken, _)| *taken == name) {
            return Err(format!(
                "group `{}` needs a plain name of its own; rename it there",
                given.escape_debug()
            ));
        }
        if name != given {
            self.notices.push(format!(
                "`{}` is not a safe name, so it becomes `{name}`",
                given.escape_debug()
            ));
        }
        self.groups.push((name, group));
        Ok(())
    }
}

fn route(provider: &str, id: &str) -> Result<GroupRoute, String> {
    let (provider, id) = (provider.trim(), id.trim());
    if provider.is_empty() || id.is_empty() {
        return Err(format!("the model `{provider}/{id}` lacks its provider or its id"));
    }
    Ok(GroupRoute::of(format!("{provider}/{id}")))
}

/// An error names the field and never its value, which could be a key.
fn parse<T: DeserializeOwned>(json: &Value, version_field: &str, newest: u64) -> Result<T, String> {
    // A newer file may have any shape, so this comes first.
    if let Some(version) = json.get(version_field).map(Value::as_u64) {
        let version = version.ok_or_else(|| format!("`{version_field}` must be a whole number"))?;
        if version > newest {
            return Err(format!(
                "it is version {version}, newer than the version {newest} that Muleteer reads"
            ));
        }
    }
    serde_path_to_error::deserialize(json).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        let place = if path == "." { "it".to_owned() } else { format!("`{path}`") };
        match message.strip_prefix("missing field ") {
            Some(field) => format!("{place} has no {field}"),
            None => format!("{place} has a value that its format does not allow"),
        }
    })
}
