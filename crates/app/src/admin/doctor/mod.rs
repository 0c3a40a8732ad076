//! Checks what runs depend on, and says how to mend what is wrong. It calls no model and mends nothing.

mod journal;
mod sandbox;
mod settings;

use std::env::consts::{ARCH, OS};
use std::sync::Arc;

use muleteer_config::{Catalog, Settings};
use muleteer_core::{Fault, Secrets};
use muleteer_runners::Registry;
use serde::Serialize;

use crate::App;

/// All that the doctor found. It holds no key, and has `~` for the home folder.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    /// Muleteer's.
    pub version: &'static str,
    /// The operating system and the processor.
    pub system: String,
    /// By area.
    pub checks: Vec<Check>,
}

/// One finding.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// `settings`, `credentials`, `runners`, `sandbox`, `trust` or `journal`.
    pub area: &'static str,
    /// How much it matters.
    pub status: Severity,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// How much a finding matters, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Nothing to do.
    Ok,
    /// Runs work, with less than they might have.
    Warning,
    /// Some runs will fail.
    Problem,
}

/// A [`Check`] before it has its area.
struct Finding {
    status: Severity,
    message: String,
    hint: Option<String>,
}

impl Diagnosis {
    /// Whether it found no problem. It may have warnings.
    pub fn is_well(&self) -> bool {
        self.checks.iter().all(|check| check.status != Severity::Problem)
    }
}

impl App {
    /// Goes on past whatever is broken.
    ///
    /// It starts the sandbox and may start runners, and reads the whole journal.
    pub fn doctor(&self) -> Diagnosis {
        let loaded = self.load_for_doctor();
        // With broken settings, the runners and the sandbox are judged as they are by default.
        let fallback = self.with_catalog(Settings::default());
        let usable = loaded.as_ref().or(fallback.as_ref()).ok();
        let areas = [
            ("settings", self.check_settings(loaded.as_ref())),
            ("credentials", self.check_credentials(loaded.as_ref().ok())),
            ("runners", usable.map(|setup| self.check_runners(setup)).unwrap_or_default()),
            ("sandbox", usable.map(|setup| self.check_sandbox(setup)).unwrap_or_default()),
            ("trust", vec![self.check_trust()]),
            ("journal", self.check_journal()),
        ];

        let secrets = Secrets::new(self.known_keys().into());
        let home = self.folders.home.as_ref().filter(|home| home.parent().is_some());
        let home = home.map(|home| home.to_string_lossy().trim_end_matches('/').to_owned() + "/");
        let discreet = |text: String| {
            let text = secrets.redact(text);
            home.as_ref().map_or_else(|| text.clone(), |home| text.replace(home, "~/"))
        };
        let mut checks = Vec::<Check>::new();
        for (area, findings) in areas {
            for Finding { status, message, hint } in findings {
                let (message, hint) = (discreet(message), hint.map(discreet));
                // One fault can fail several checks. The later area is the nearer to its cause.
                let earlier = checks.extract_if(.., |earlier| earlier.message == message);
                let status = earlier.fold(status, |worst, earlier| worst.max(earlier.status));
                checks.push(Check { area, status, message, hint });
            }
        }
        let system = [Some(OS.to_owned()), sandbox::kernel(), Some(ARCH.to_owned())];
        let system = system.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Diagnosis { version: env!("CARGO_PKG_VERSION"), system, checks }
    }

    fn load_for_doctor(&self) -> Result<Setup, Fault> {
        self.with_catalog(Settings::load(&self.folders, &self.place.root, self.trust_once)?)
    }

    fn with_catalog(&self, settings: Settings) -> Result<Setup, Fault> {
        let catalog = self.catalog(&settings)?.into();
        Ok(Setup { settings, catalog })
    }

    fn check_runners(&self, Setup { settings, catalog }: &Setup) -> Vec<Finding> {
        let registry = Registry::new(catalog.clone(), settings, &self.environment, &self.folders);
        let runners = registry.profiles().into_iter().map(|profile| {
            let name = profile.name;
            let Some(program) = &profile.installation else {
                return Finding::ok(format!("{name} is part of Muleteer"));
            };
            // A route that needs a missing one is reported with the settings.
            match (program.check(), program.version()) {
                (Ok(()), version) => Finding::ok(format!("{name} {}", version.unwrap_or_default())),
                (Err(fault), Some(_)) => Finding::of(Severity::Warning, fault),
                (Err(_), None) => {
                    Finding::ok(format!("{name} is not installed; only its own routes need it"))
                }
            }
        });
        let git = self.environment.program("git").is_none().then(|| {
            Finding::warning("git is not on the PATH, so there are no worktrees", "install git")
        });
        runners.chain(git).collect()
    }

    fn check_trust(&self) -> Finding {
        match self.trust() {
            Ok((project, _)) if project.trusted => Finding::ok("this project is trusted"),
            Ok(_) if self.trust_once => Finding::ok("this project is trusted for this command"),
            Ok(_) => Finding {
                hint: Some(
                    "if it has a .muleteer/config.toml that you want, run `muleteer trust`".into(),
                ),
                ..Finding::ok("this project is not trusted, so its own settings are not read")
            },
            Err(fault) => Finding::of(
                Severity::Problem,
                fault
                    .hint("correct or delete that file, then run `muleteer trust` in each project"),
            ),
        }
    }
}

/// Settings that load.
struct Setup {
    settings: Settings,
    catalog: Arc<Catalog>,
}

impl Finding {
    fn ok(message: impl Into<String>) -> Self {
        Self { status: Severity::Ok, message: message.into(), hint: None }
    }

    fn warning(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { status: Severity::Warning, message: message.into(), hint: Some(hint.into()) }
    }

    /// The fault's excerpt is left out, since that quotes the user's file.
    fn of(status: Severity, Fault { message, hint, .. }: Fault) -> Self {
        Self { status, message, hint }
    }

    fn problem(fault: Fault) -> Self {
        Self::of(Severity::Problem, fault)
    }
}
