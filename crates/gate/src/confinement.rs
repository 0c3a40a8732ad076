//! What a policy asks of the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Grant;
use muleteer_sandbox::Confinement;

use crate::{Gate, Scope, names};

impl Gate {
    /// What the sandbox must enforce for this step's commands. Absent under a policy with no
    /// sandbox.
    pub fn confinement(&self) -> Option<Confinement> {
        self.policy.sandboxed.then(|| self.limits())
    }

    /// What this step's commands may touch, whether or not a sandbox enforces it.
    pub(crate) fn limits(&self) -> Confinement {
        let paths = &*self.paths;
        let Scope { root, home, temp, protected, .. } = paths.scope.clone();
        let (mut writable, mut frozen) = (temp, protected);
        if self.read_only {
            frozen.push(root.clone());
        } else if let Some(owned) = self.owned_by_commands() {
            writable.extend(owned.cloned());
            frozen.extend(Some(root.clone()).filter(|root| !writable.contains(root)));
        } else {
            writable.extend([root.clone()].into_iter().chain(paths.write_grants.clone()));
        }
        // Other controls lie outside every writable folder already.
        let is_exposed = |control: &&PathBuf| {
            control.starts_with(&root)
                || paths.write_grants.iter().any(|grant| control.starts_with(grant))
        };
        let controls = paths.controls().iter().filter(is_exposed);
        frozen.extend(controls.filter(|control| !paths.write_grants.contains(control)).cloned());

        let denied = self.permissions.iter().flat_map(|permissions| permissions.hidden());
        let hidden = (paths.credentials().iter().filter(|path| !self.commands_need(path)))
            .chain(denied)
            .filter(|path| !root.starts_with(path));
        let grants_one = paths.read_grants.iter().any(|path| muleteer_core::is_dotenv(path));
        Confinement {
            hidden: hidden.cloned().collect(),
            root,
            home,
            writable,
            writes_tool_state: !self.read_only,
            frozen,
            hides_dotenv: !paths.allows_dotenv && !grants_one,
            readable: paths.readable.clone(),
            network: self.policy.network,
        }
    }

    /// Whether a program must be able to open these credentials, though the gate lets no command name them.
    fn commands_need(&self, path: &Path) -> bool {
        let signs_in = self.policy.grants.contains(&Grant::Github)
            && names::GITHUB_SIGN_IN.iter().any(|name| path.ends_with(name));
        // Most `.npmrc` files name a registry and hold no token, and installs fail without them.
        let only_configures = path.ends_with(".npmrc")
            && fs::read_to_string(path).is_ok_and(|text| {
                !["_auth", "_password", "@"].iter().any(|sign| text.contains(sign))
            });
        signs_in
            || only_configures
            || self.paths.read_grants.iter().any(|grant| grant.starts_with(path))
    }
}
