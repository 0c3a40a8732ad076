//! A project, a home folder and a temporary folder, side by side.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use muleteer_sandbox::{Level, Sandbox};
use tempfile::TempDir;

/// Includes the folder where `scripts/install-sandbox` puts bubblewrap for an ordinary user.
pub(crate) const PATH: &str =
    concat!(env!("PATH"), ":", env!("CARGO_MANIFEST_DIR"), "/../../.tools/bwrap");

/// The best sandbox up to `wanted`, with `path` as the `PATH`.
pub(crate) fn sandbox(wanted: Level, path: impl Into<OsString>) -> Arc<Sandbox> {
    let helper = env!("CARGO_BIN_EXE_sandbox-test-helper").into();
    Arc::new(Sandbox::new(wanted, helper, &[("PATH".into(), path.into())]))
}

/// A sandbox at exactly `level`. Otherwise the test fails, and says what to install.
#[track_caller]
pub(crate) fn require(level: Level) -> Arc<Sandbox> {
    let sandbox = sandbox(level, PATH);
    if let Some(shortfall) = sandbox.shortfall() {
        panic!("this test needs {level:?}, but {shortfall}");
    }
    assert_eq!(sandbox.level(), level);
    sandbox
}

pub(crate) struct Bed(TempDir);

impl Bed {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["project", "home", "tmp"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    /// `path` is relative to the project, and may start with `../`. A link in it is not followed.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        let top = self.0.path().canonicalize().unwrap();
        let path = match path.strip_prefix("../") {
            Some(beside) => top.join(beside),
            None => top.join("project").join(path),
        };
        path.components().collect()
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn variables(&self) -> Vec<(OsString, OsString)> {
        vec![
            ("PATH".into(), PATH.into()),
            ("HOME".into(), self.path("../home").into()),
            ("TMPDIR".into(), self.path("../tmp").into()),
        ]
    }

    pub(crate) fn commit(&self) -> &Self {
        self.git(&["init", "--quiet"]);
        self.git(&["add", "--all"]);
        self.git(&["-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-mStart"]);
        self
    }

    pub(crate) fn git(&self, arguments: &[&str]) {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(self.path("")).env_clear().envs(self.variables());
        let output = git.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
