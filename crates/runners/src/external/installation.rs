//! Whether a program is there, and new enough.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use muleteer_core::{Fault, FaultKind, Installation};
use serde_json::Value;

use super::{Machine, Package};

const PATIENCE: Duration = Duration::from_secs(30);

/// A program on this machine, looked at when a route first names it.
pub(super) struct Installed {
    package: &'static Package,
    machine: Arc<Machine>,
    verdict: OnceLock<Result<(), Fault>>,
    version: OnceLock<Option<[u32; 3]>>,
}

impl Installed {
    pub(super) fn new(package: &'static Package, machine: Arc<Machine>) -> Self {
        Self { package, machine, verdict: OnceLock::new(), version: OnceLock::new() }
    }

    fn examine(&self) -> Result<(), Fault> {
        let package = self.package;
        let path = package.locate(&self.machine)?;
        match self.version_at(&path) {
            Some(version) if version >= package.oldest => Ok(()),
            Some(version) => Err(package.unusable(&format!(
                "{} at {} is too old: Muleteer needs {} or later",
                dotted(version),
                path.display(),
                dotted(package.oldest)
            ))),
            None => Err(package.unusable(&format!(
                "does not work: `{} --version` gave no version",
                path.display()
            ))),
        }
    }

    fn version_at(&self, path: &Path) -> Option<[u32; 3]> {
        *self
            .version
            .get_or_init(|| self.declared_version(path).or_else(|| self.printed_version(path)))
    }

    /// The version in the manifest of the npm package that holds `path`. Asking pi takes a second.
    fn declared_version(&self, path: &Path) -> Option<[u32; 3]> {
        let real = path.canonicalize().ok()?;
        let manifest = real.ancestors().find(|folder| folder.ends_with(self.package.npm_name))?;
        let manifest = std::fs::read(manifest.join("package.json")).ok()?;
        version_in(serde_json::from_slice::<Value>(&manifest).ok()?["version"].as_str()?)
    }

    fn printed_version(&self, path: &Path) -> Option<[u32; 3]> {
        let mut command = Command::new(path);
        command.arg("--version").env_clear().envs(self.machine.plain_environment());
        command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let (stdout, (report, printed)) = (child.stdout.take(), mpsc::channel());
        let reading = std::thread::Builder::new().spawn(move || {
            let mut text = String::new();
            let _ = stdout.map(|stdout| stdout.take(4096).read_to_string(&mut text));
            let _ = report.send(text);
        });
        let printed = reading.ok().and_then(|_| printed.recv_timeout(PATIENCE).ok());
        let _ = child.kill();
        let _ = child.wait();
        version_in(&printed?)
    }
}

impl Installation for Installed {
    fn check(&self) -> Result<(), Fault> {
        self.verdict.get_or_init(|| self.examine()).clone()
    }

    fn version(&self) -> Option<String> {
        let path = self.package.locate(&self.machine).ok()?;
        Some(self.version_at(&path).map_or_else(|| "unknown".to_owned(), dotted))
    }
}

impl fmt::Debug for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.package.fmt(f)
    }
}

impl Package {
    pub(super) fn locate(&self, machine: &Machine) -> Result<PathBuf, Fault> {
        machine.environment.program(self.command).ok_or_else(|| {
            self.unusable(&format!("is not installed: there is no `{}` on the PATH", self.command))
        })
    }

    /// The command that installs the version that the tests drive.
    pub(super) fn install_command(&self) -> String {
        format!("npm install -g {}@{}", self.npm_name, dotted(self.oldest))
    }

    fn unusable(&self, why: &str) -> Fault {
        Fault::new(FaultKind::Settings, format!("{} {why}", self.title))
            .hint(format!("run `{}`, or choose another runner", self.install_command()))
    }
}

fn dotted([major, minor, patch]: [u32; 3]) -> String {
    format!("{major}.{minor}.{patch}")
}

/// The first three numbers that are joined by dots.
fn version_in(text: &str) -> Option<[u32; 3]> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        let mut numbers = word.split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}
