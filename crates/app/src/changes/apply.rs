//! `apply`.

use std::path::Path;

use muleteer_core::{Event, Fault, FaultKind};
use muleteer_mission::State;
use muleteer_workspace::snapshots::{Restore, Standing};

use super::edits::Work;
use super::{Restoration, operands};
use crate::App;

impl App {
    /// Brings into the project's files what the run called `name`, or one `step` of it, did in worktrees.
    pub async fn apply_work(&self, name: &str, step: Option<&str>) -> Result<Restoration, Fault> {
        let mut held = self.hold_edits(name, "apply a run").await?;
        let all = &held.edits;
        let (run, selected) = (all.run.name.clone(), all.step(step)?);
        if let Some(mission) =
            all.mission.as_ref().filter(|it| step.is_none() && it.state() != State::Completed)
        {
            return Err(crate::mission::incomplete(&run, mission));
        }
        let Work { edits, conflicts, roots } =
            all.in_worktrees(selected.as_ref(), &[Standing::Made]).await?;
        let sources: Vec<&Path> = roots.iter().map(AsRef::as_ref).collect();
        let plan = [Restore::plan(&all.snapshots, &all.snapshots.project, &edits, &sources).await?];

        let mut restoration = Restoration::of(&run, &plan);
        if !conflicts.is_empty() {
            restoration.files.conflicts.extend(conflicts);
            let message = "several steps have changed the same lines, so nothing was changed";
            let hint = format!("choose one with `muleteer apply {run} STEP`");
            return Ok(restoration.refused(Fault::new(FaultKind::Workspace, message).hint(hint)));
        }
        if !restoration.files.conflicts.is_empty() {
            let message = "the same lines have changed in the project, so nothing was changed";
            let hint = format!(
                "`muleteer diff {} | git apply --reject`, at the project's root, does what it can and leaves the rest in .rej files",
                operands(&run, step)
            );
            return Ok(restoration.refused(Fault::new(FaultKind::Workspace, message).hint(hint)));
        }
        if let Err(fault) = Restore::carry_out(&plan, &self.place.cwd) {
            return Ok(restoration.refused(fault));
        }
        if edits.is_empty() {
            restoration.notices.push("it has no work in a worktree or on a branch".to_owned());
        } else if !restoration.files.edits.is_empty() {
            held.conclude(Event::Applied(restoration.files.edits.clone())).await?;
        }
        Ok(restoration)
    }
}
