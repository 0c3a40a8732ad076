//! Tells when a finished run no longer speaks of the project, so that its name starts a new one.

use std::path::{Path, PathBuf};

use muleteer_contract::Bases;
use muleteer_core::{Fault, FaultKind, RunStatus, text};
use muleteer_journal::{Cursor, Journal, RunEntry, RunView};
use muleteer_script::Workflows;

use crate::changes::RunEdits;
use crate::pi_runner::status;
use crate::run::assembly::{Assembly, LoadedJob};
use crate::run::newer;
use crate::{Choices, Naming};

/// The run that a launch would continue.
pub(crate) struct EarlierRun {
    journal: Journal,
    run: RunEntry,
    /// Of its last pass.
    choices: Choices,
}

impl EarlierRun {
    /// The project's run that `naming` continues, if there is one. Fails if it needs an upgrade.
    pub(crate) fn find(assembly: &Assembly, naming: &Naming) -> Result<Option<Self>, Fault> {
        let app = &assembly.app;
        let Some(name) = naming.name.as_deref().filter(|_| app.copy.is_none()) else {
            return Ok(None);
        };
        let Some(journal) = Journal::existing(&app.folders.data)? else { return Ok(None) };
        let mut named = journal.runs_named(name)?.into_iter();
        let Some(run) = named.find(|run| run.project == app.place.root && !naming.fresh) else {
            return Ok(None);
        };
        newer::refuse(&journal, &run)?;
        let choices = serde_json::from_value(journal.launch(&run)?["choices"].take());
        Ok(Some(Self { journal, run, choices: choices.unwrap_or_default() }))
    }

    /// The files that Muleteer's own output went to while it ran.
    pub(crate) fn output(&self) -> impl Iterator<Item = PathBuf> {
        let operation = &self.choices.operation;
        operation.output.iter().chain(&operation.status).cloned()
    }

    /// Why the job of `assembly` must not be given this run's answers, if it must not.
    pub(crate) fn why_outdated(
        &self,
        assembly: &Assembly,
        is_simulated: bool,
    ) -> Result<Option<String>, Fault> {
        let ranges = [&self.choices.range, &assembly.choices.range];
        if self.run.tally.ended != Some(RunStatus::Ok)
            || self.run.simulated
            || is_simulated
            || ranges.iter().any(|range| range.from.is_some() || range.until.is_some())
            || self.journal.is_held(&self.run)
        {
            return Ok(None);
        }
        let mut edits = RunEdits::new(self.run.clone(), assembly.snapshots()?);
        let mut view = RunView::default();
        self.journal.read(&self.run, Cursor::default(), |record| {
            edits.apply(&record);
            view.apply(&record);
        })?;
        let output = self.output().chain(assembly.choices.operation.output.clone()).collect();
        let bases = Bases::of(&assembly.app.place, &assembly.conventions());
        let mut changed: Vec<_> = match block_on(edits.changed_by_others(&output))?? {
            Some(changed) => changed.into_iter().map(|edit| edit.path).collect(),
            // With no snapshot, only the files' times can tell.
            None => (edits.history.written_since(false))
                .filter(|path| !status::is_own(path) && !output.contains(&bases.root.join(path)))
                .collect(),
        };

        let missing = missing_files(&view, &bases);
        changed.retain(|path| {
            let path = bases.root.join(path);
            !missing.iter().any(|it| path.starts_with(it)) && !assembly.is_defined_by(&path)
        });
        Ok((!changed.is_empty()).then(|| {
            let files = text::some_of(changed.iter().map(|path| path.display()));
            let name = &self.run.name;
            format!("run {name} starts afresh, because files have changed since it ended: {files}")
        }))
    }
}

impl Assembly {
    /// Whether the file at `path` says how a workflow is run. Step keys tell what an edit to it outdates.
    fn is_defined_by(&self, path: &Path) -> bool {
        let LoadedJob::Workflow { workflow, .. } = &self.job else { return false };
        let mut own = self.choices.operation.env_file.iter().chain([&workflow.path]);
        own.any(|own| own.canonicalize().is_ok_and(|own| own == path))
            || path.starts_with(self.app.place.root.join(".muleteer"))
            || Workflows::of(&self.library).is_definition(path)
    }
}

/// Where the files may have been that steps declared and that are gone. The engine runs those steps again.
fn missing_files(view: &RunView, bases: &Bases) -> Vec<PathBuf> {
    let declared = view.steps.iter().flat_map(|step| &step.inspection).flat_map(|it| &it.files);
    let folders = || [&bases.cwd, &bases.root].into_iter().chain(&bases.project);
    (declared.filter(|file| !bases.is_present(&file.path)))
        .flat_map(|file| folders().map(|folder| folder.join(&file.path)))
        .collect()
}

/// A run is claimed before any runtime drives it.
fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Fault> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot look for changed files: {error}"))
    })?;
    Ok(runtime.block_on(future))
}
