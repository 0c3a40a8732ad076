//! A scratch project in which a contract may read, write and run anything.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_contract::{Bases, CheckFailure, Contract, ContractIo, StepFiles};
use muleteer_core::{Baseline, Inspection, StepSpec};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Bed {
    pub(crate) files: Arc<StepFiles>,
    folder: TempDir,
}

impl Bed {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let bases = Bases { cwd: folder.path().into(), root: folder.path().into(), project: None };
        Self { files: StepFiles::new(bases, |_| Ok(())), folder }
    }

    pub(crate) fn with_project_dir(mut self, name: &str) -> Self {
        let project = Some(self.folder.path().join(name));
        self.files = StepFiles::new(Bases { project, ..self.files.bases.clone() }, |_| Ok(()));
        self
    }

    pub(crate) fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        muleteer_os::replace(&path, content.as_ref()).unwrap();
        self
    }

    pub(crate) fn get(&self, path: &str) -> String {
        fs::read_to_string(self.folder.path().join(path)).unwrap()
    }

    pub(crate) fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    /// Inspects the folder as if a step with these marker `lines` had written all of it.
    pub(crate) async fn inspect(&self, lines: &[&str], answer: &str) -> Inspection {
        markers(lines).inspect(self, &answer.into(), &Baseline::new()).await
    }
}

#[async_trait]
impl ContractIo for Bed {
    fn files(&self) -> &Arc<StepFiles> {
        &self.files
    }

    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), String> {
        self.put(path, content);
        Ok(())
    }

    async fn run(&self, command: &str) -> Result<(), CheckFailure> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(&self.folder).env_clear().env("PATH", env!("PATH"));
        match shell.output().unwrap().status {
            status if status.success() => Ok(()),
            status => Err(CheckFailure { why: status.to_string(), exit_code: status.code() }),
        }
    }
}

pub(crate) fn markers(lines: &[&str]) -> Contract {
    Contract::of(&StepSpec { prompt: lines.join("\n"), ..StepSpec::default() }).unwrap().unwrap()
}
