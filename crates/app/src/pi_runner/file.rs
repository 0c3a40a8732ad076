//! `pi-runner/.env` as settings. The real environment wins over it, and needs no trust.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use muleteer_config::{Assignment, DotEnv, Environment, Trust};
use muleteer_core::{Fault, FaultKind, text};

use crate::App;

const PREFIX: &str = "PI_RUNNER_";
const AGENT_DIR: &str = "PI_CODING_AGENT_DIR";
const ON: [&str; 3] = ["1", "true", "on"];
const OFF: [&str; 3] = ["0", "false", "off"];

/// What may follow [`PREFIX`].
const SETTINGS: [&str; 21] = [
    "ROOT",
    "CWD",
    "WORKFLOW",
    "FROM",
    "UNTIL",
    "PROVIDER",
    "MODEL",
    "THINKING",
    "NODE_TIMEOUT",
    "STALL_TIMEOUT",
    "REPEAT_KILL",
    "TOOL_REPEAT_KILL",
    "ESCALATE",
    "ESCALATE_MODEL",
    "ESCALATE_PROVIDER",
    "MAX_RETRIES",
    "CONTRACT_EXT",
    "WORKTREE",
    "SANDBOX",
    "NO_REGISTER",
    "REGISTRY",
];

pub(crate) struct EnvFile {
    pub(super) path: PathBuf,
    /// The folder that holds `pi-runner/`.
    home: PathBuf,
    /// The project that the file is in. Without trust, the file's paths must stay inside it.
    project: PathBuf,
    pub(super) is_trusted: bool,
    real: Environment,
    /// The file's variables that the real environment does not set.
    assignments: BTreeMap<String, Assignment>,
}

impl EnvFile {
    /// The nearest such file, from the working directory up to the project's root.
    pub(super) fn find(app: &App) -> Option<PathBuf> {
        let folders = app.place.cwd.ancestors().take_while(|it| it.starts_with(&app.place.root));
        folders.map(|folder| folder.join("pi-runner/.env")).find(|file| file.is_file())
    }

    pub(crate) fn read(app: &App, path: &Path) -> Result<Self, Fault> {
        let home = path.ancestors().nth(2).unwrap_or(path).to_owned();
        let project = crate::locate(&home)?.root;
        let mut assignments = DotEnv::read_variables(path)?;
        assignments.retain(|name, it| !it.value.is_empty() && app.environment.get(name).is_none());
        Ok(Self {
            is_trusted: app.trust_once || Trust::new(&app.folders).covers(&project)?,
            path: path.to_owned(),
            real: app.environment.clone(),
            home,
            project,
            assignments,
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.real.get(name).or_else(|| Some(&self.assignments.get(name)?.value))
    }

    pub(super) fn text(&self, setting: &str) -> Option<&str> {
        self.variable(&format!("{PREFIX}{setting}"))
    }

    pub(super) fn parsed<T: FromStr>(&self, setting: &str, what: &str) -> Result<Option<T>, Fault> {
        let parse = |text: &str| text.parse().map_err(|_| self.invalid(setting, what));
        self.text(setting).map(parse).transpose()
    }

    pub(super) fn is_on(&self, setting: &str) -> Result<bool, Fault> {
        let parse = |text| switch(text).ok_or_else(|| self.invalid(setting, "1 or 0"));
        self.text(setting).map_or(Ok(false), parse)
    }

    /// The folder that the file's other paths are relative to.
    pub(super) fn root(&self) -> Result<PathBuf, Fault> {
        Ok(self.existing("ROOT", &self.home)?.unwrap_or_else(|| self.home.clone()))
    }

    /// The path in `setting`, joined to `base` and with its links resolved. It must exist.
    pub(super) fn existing(&self, setting: &str, base: &Path) -> Result<Option<PathBuf>, Fault> {
        let Some(path) = self.text(setting).map(|path| base.join(path)) else { return Ok(None) };
        let name = format!("{PREFIX}{setting}");
        let real = path.canonicalize().map_err(|error| {
            let fault = Fault::new(
                FaultKind::Settings,
                format!("{name} names {}: {error}", path.display()),
            );
            self.at_line_of(
                &name,
                fault.hint(format!("a relative path starts from {}", base.display())),
            )
        })?;
        if !real.starts_with(&self.project) && !real.starts_with(base) {
            self.require_trust(&name, "leads outside the project")?;
        }
        Ok(Some(real))
    }

    /// Refuses settings that name code to run, unless the project is trusted.
    pub(super) fn check(&self) -> Result<(), Fault> {
        // A models.json there could run commands for its keys, and send the user's keys anywhere.
        self.require_trust(AGENT_DIR, "names a folder of models and commands")?;
        match self.extension() {
            Some(_) => self.require_trust("PI_RUNNER_CONTRACT_EXT", "names an extension"),
            None => Ok(()),
        }
    }

    pub(super) fn extension(&self) -> Option<&str> {
        self.text("CONTRACT_EXT").filter(|text| switch(text).is_none())
    }

    /// The file's variables that are not settings of pi-runner.
    pub(super) fn others(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.assignments.iter().map(|(name, it)| (name.as_str(), it.value.as_str()));
        all.filter(|(name, _)| !name.starts_with(PREFIX) && *name != "PI_CP_MODEL")
    }

    /// A notice for each variable that has [`PREFIX`] and is not a setting.
    pub(super) fn misspellings(&self) -> impl Iterator<Item = String> {
        let names = self.assignments.keys().filter_map(|name| name.strip_prefix(PREFIX));
        names.filter(|name| !SETTINGS.contains(name)).map(|name| {
            let nearest =
                text::nearest(name, SETTINGS).map(|near| format!("; did you mean {PREFIX}{near}?"));
            format!(
                "{PREFIX}{name} is not a setting, so it has no effect{}",
                nearest.unwrap_or_default()
            )
        })
    }

    fn require_trust(&self, name: &str, because: &str) -> Result<(), Fault> {
        if self.is_trusted || !self.assignments.contains_key(name) {
            return Ok(());
        }
        let message = format!("{name} {because}, and the project is not trusted");
        let hint = "remove the line, run `muleteer trust`, or pass `--trust` for one command";
        Err(self.at_line_of(name, Fault::new(FaultKind::Settings, message).hint(hint)))
    }

    fn invalid(&self, setting: &str, what: &str) -> Fault {
        let name = format!("{PREFIX}{setting}");
        self.at_line_of(&name, Fault::new(FaultKind::Settings, format!("{name} must be {what}")))
    }

    fn at_line_of(&self, name: &str, fault: Fault) -> Fault {
        let file = self.path.strip_prefix(&self.project).unwrap_or(&self.path);
        match self.assignments.get(name) {
            Some(assignment) => fault.at(assignment.location(file)),
            None => fault,
        }
    }
}

fn switch(text: &str) -> Option<bool> {
    let text = text.to_lowercase();
    let is_on = ON.contains(&text.as_str());
    (is_on || OFF.contains(&text.as_str())).then_some(is_on)
}
