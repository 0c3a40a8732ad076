//! The mechanical work that code does before and after the model.

mod merge;
mod project;
mod seed;
mod tokens;

use muleteer_core::Fault;

pub(crate) use self::merge::Merge;
pub(crate) use self::project::Projection;
pub(crate) use self::seed::Seed;
use crate::{Contract, ContractIo};

impl Contract {
    /// Copies the seeds. A copy that fails is skipped, and described in the result.
    ///
    /// # Errors
    /// The projection is already known to be one that Muleteer refuses.
    pub async fn before_model(&self, site: &dyn ContractIo) -> Result<Vec<String>, Fault> {
        let mut failures = Vec::new();
        for seed in &self.seeds {
            failures.extend(
                seed.plant(site)
                    .await
                    .err()
                    .map(|why| format!("SEED of {} failed: {why}", seed.destination)),
            );
        }
        self.projection.iter().try_for_each(|projection| projection.vet(site))?;
        Ok(failures)
    }

    /// Projects, then merges. An operation that fails is skipped, and described in the result.
    ///
    /// # Errors
    /// The projection is one that Muleteer refuses.
    pub async fn after_model(&self, site: &dyn ContractIo) -> Result<Vec<String>, Fault> {
        let mut failures = Vec::new();
        if let Some(projection) = &self.projection {
            projection.vet(site)?;
            failures.extend(
                projection
                    .apply(site)
                    .await
                    .into_iter()
                    .map(|why| format!("PROJECT failed: {why}")),
            );
        }
        for merge in &self.merges {
            failures
                .extend(merge.apply(site).await.err().map(|why| format!("MERGE failed: {why}")));
        }
        Ok(failures)
    }
}
