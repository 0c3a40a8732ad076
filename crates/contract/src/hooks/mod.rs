//! Hooks: the `SEED`, `PROJECT` and `MERGE` markers, which change files before and after the model.
//!
//! A hook works out its [`HookAction`] on a blocking thread, and [`ContractIo`] carries that out.

mod merge;
mod project;
mod seed;
mod tokens;

use std::path::PathBuf;

use muleteer_core::Fault;
use serde_json::Value;

pub(crate) use self::merge::Merge;
pub(crate) use self::project::Projection;
pub(crate) use self::seed::Seed;
use crate::{Contract, ContractIo, StepFiles};

enum HookAction {
    Write(PathBuf, Vec<u8>),
    Run(String),
}

impl HookAction {
    fn write_json(path: PathBuf, value: &Value) -> Self {
        Self::Write(path, format!("{value:#}\n").into())
    }
}

async fn perform(
    io: &dyn ContractIo,
    plan: impl FnOnce(&StepFiles) -> Result<HookAction, String> + Send + 'static,
) -> Result<(), String> {
    match io.with_files(plan).await? {
        HookAction::Write(path, content) => io.write(&path, content).await,
        HookAction::Run(command) => io.run(&command).await.map_err(|failure| failure.why),
    }
}

impl Contract {
    /// Copies the seeds. A copy that fails is skipped, and described in the result.
    ///
    /// # Errors
    /// The projection's rules can be read already, and are not supported.
    pub async fn before_model(&self, io: &dyn ContractIo) -> Result<Vec<String>, Fault> {
        let mut failures = Vec::new();
        for seed in &self.seeds {
            if let Err(why) = seed.copy(io).await {
                failures.push(format!("SEED of {} failed: {why}", seed.destination));
            }
        }
        if let Some(projection) = &self.projection {
            projection.require_supported(io).await?;
        }
        Ok(failures)
    }

    /// Projects, then merges. An operation that fails is skipped, and described in the result.
    ///
    /// # Errors
    /// The projection's rules are not supported.
    pub async fn after_model(&self, io: &dyn ContractIo) -> Result<Vec<String>, Fault> {
        let mut failures = Vec::new();
        if let Some(projection) = &self.projection {
            projection.require_supported(io).await?;
            let failed = projection.apply(io).await;
            failures.extend(failed.iter().map(|why| format!("PROJECT failed: {why}")));
        }
        for merge in self.merges.clone() {
            if let Err(why) = perform(io, move |files| merge.plan(files)).await {
                failures.push(format!("MERGE failed: {why}"));
            }
        }
        Ok(failures)
    }
}
