//! What the operations of one command would discard that the run did not make.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::baseline::Baseline;
use super::refusal::{Loss, MAX_NAMED};
use super::repository::{Change, Repository};
use super::stash;
use crate::programs::git_operations::{Operation, UntrackedFiles};
use crate::shell::UNKNOWN;

/// Follows one command through one repository.
///
/// Any part of a command may fail or be skipped. So an earlier operation can put more files at risk,
/// and never fewer.
pub(super) struct Losses<'a> {
    baseline: Arc<Baseline>,
    is_own_work: &'a dyn Fn(&Path) -> bool,
    /// The files that earlier operations would have added to the index, and taken out of it.
    staged: BTreeSet<PathBuf>,
    unstaged: BTreeSet<PathBuf>,
    /// The files that earlier operations would have brought back from the stash.
    applied: BTreeSet<PathBuf>,
    /// The stash as earlier operations would leave it. It is read on first use.
    stash: Option<Vec<StashEntry>>,
}

#[derive(Clone)]
enum StashEntry {
    Stored(String),
    /// An entry that this command would make, of these files.
    Planned(Vec<PathBuf>),
    /// An entry that this command makes only if its earlier parts change a file.
    Possible,
}

impl<'a> Losses<'a> {
    pub(super) fn new(baseline: Arc<Baseline>, is_own_work: &'a dyn Fn(&Path) -> bool) -> Self {
        let (staged, unstaged, applied) = Default::default();
        Self { baseline, is_own_work, staged, unstaged, applied, stash: None }
    }

    /// What `operation` would discard. `follows_a_write` says that files may differ by then.
    pub(super) fn of(
        &mut self,
        repository: &Repository,
        operation: &Operation,
        follows_a_write: bool,
    ) -> io::Result<Option<Loss>> {
        let files = match operation {
            Operation::Overwrite { source, paths } => {
                self.overwritten(repository, source.as_deref(), paths)?
            }
            Operation::DiscardStaged(_) => {
                let mut changes = repository.changes(&[])?;
                changes.retain(|change| change.staged || self.staged.contains(&change.path));
                let lost = changes.into_iter().filter(|change| self.is_users(change, false));
                let added = self.staged.iter().cloned();
                lost.map(|change| change.path).chain(self.foreign(added)).collect()
            }
            Operation::Fixture { paths, others } => {
                let files =
                    [repository.changed(paths)?, repository.others(*others, paths)?].concat();
                for file in files.iter().filter(|file| self.is_foreign(file)) {
                    self.baseline.note_staged(file);
                }
                self.staged.extend(files);
                Vec::new()
            }
            Operation::Unstage(paths) => self.unstage(repository, paths)?,
            Operation::Clean(clean) => {
                let mut files = repository.cleaned(clean)?;
                let added = repository.changes(&clean.paths)?.into_iter().filter(|change| {
                    self.unstaged.contains(&change.path) && is_absent(&change.in_head)
                });
                files.extend(added.map(|change| change.path));
                files.extend(self.applied.iter().filter(|file| !file.exists()).cloned());
                self.foreign(files)
            }
            Operation::Switch(revision)
            | Operation::Merge { revision, .. }
            | Operation::Rebase { onto: revision, .. } => {
                self.foreign(ignored_in_the_way(repository, revision)?)
            }
            Operation::Stash { paths, others } => {
                let mut files = repository.changed(paths)?;
                files.extend(repository.others(*others, paths)?);
                files.extend(self.staged.iter().chain(&self.applied).cloned());
                let entry = match files.is_empty() {
                    false => Some(StashEntry::Planned(files)),
                    true => follows_a_write.then_some(StashEntry::Possible),
                };
                self.stash(repository)?.splice(..0, entry);
                Vec::new()
            }
            Operation::ApplyStash { entry, drops } => return self.apply(repository, entry, *drops),
            Operation::DropStash(entry) => return self.drop(repository, entry.as_deref()),
            Operation::MoveRef { name, to } => {
                return self.move_ref(repository, name, to.as_deref());
            }
            Operation::EraseHistory => return Ok(Some(Loss::History)),
            Operation::ResetSubmodules { paths, others } => {
                let mut files = Vec::new();
                for submodule in repository.submodules(paths)? {
                    files.extend(submodule.changed(&[])?);
                    files.extend(submodule.others(*others, &[])?);
                }
                self.foreign(files)
            }
            Operation::RemoveWorktree { .. }
            | Operation::Remove(_)
            | Operation::Replay(_)
            | Operation::Fetch => Vec::new(),
        };
        Ok((!files.is_empty()).then_some(Loss::Files(files)))
    }

    /// What would go with the whole of `worktree`. Without `force`, git keeps one that has changes.
    pub(super) fn of_removing(
        &self,
        worktree: &Repository,
        force: bool,
    ) -> io::Result<Option<Loss>> {
        let mut files = if force { worktree.changed(&[])? } else { Vec::new() };
        files.extend(
            worktree
                .others(if force { UntrackedFiles::All } else { UntrackedFiles::Ignored }, &[])?,
        );
        let files = self.foreign(files);
        Ok((!files.is_empty()).then_some(Loss::Files(files)))
    }

    fn overwritten(
        &self,
        repository: &Repository,
        source: Option<&str>,
        paths: &[String],
    ) -> io::Result<Vec<PathBuf>> {
        let mut lost = Vec::new();
        for change in repository.changes(paths)? {
            let keeps_index = source.is_none() && !self.unstaged.contains(&change.path);
            if (change.unstaged || !keeps_index) && self.is_users(&change, keeps_index) {
                lost.push(change.path);
            }
            if lost.len() > MAX_NAMED {
                break;
            }
        }
        let mut others: Vec<_> = self.applied.iter().cloned().collect();
        if let Some(tree) = source.and_then(|source| repository.resolve(source)) {
            others.extend(repository.in_the_way(&tree, paths)?);
        }
        if source.is_some() && !self.staged.is_empty() {
            let untracked = repository.others(UntrackedFiles::All, paths)?;
            others.extend(untracked.into_iter().filter(|file| self.staged.contains(file)));
        }
        lost.extend(self.foreign(others));
        Ok(lost)
    }

    /// Content that is in the index and not on disk has no other copy.
    fn unstage(&mut self, repository: &Repository, paths: &[String]) -> io::Result<Vec<PathBuf>> {
        let mut lost = Vec::new();
        for change in repository.changes(paths)?.into_iter().filter(|change| change.staged) {
            if change.unstaged && self.is_users(&change, false) {
                lost.push(change.path.clone());
            }
            self.unstaged.insert(change.path);
        }
        Ok(lost)
    }

    fn apply(
        &mut self,
        repository: &Repository,
        entry: &str,
        drops: bool,
    ) -> io::Result<Option<Loss>> {
        let stash = self.stash(repository)?.clone();
        let place = stash::place(entry);
        for (at, entry) in
            stash.iter().enumerate().filter(|(at, _)| place.is_none_or(|it| it == *at))
        {
            let StashEntry::Stored(id) = entry else { continue };
            if drops && self.baseline.stash.contains(id) {
                return Ok(Some(Loss::UsersStash(at)));
            }
            self.applied.extend(stash::files(repository, id)?);
        }
        if let Some(place) = place.filter(|&place| drops && place < stash.len()) {
            self.stash(repository)?.remove(place);
        }
        Ok(None)
    }

    fn drop(&mut self, repository: &Repository, entry: Option<&str>) -> io::Result<Option<Loss>> {
        let mut stash = self.stash(repository)?.clone();
        let place = entry.and_then(stash::place);
        // Where an entry above may not be made, the one below takes its place.
        let slack = stash.iter().filter(|entry| matches!(entry, StashEntry::Possible)).count();
        let is_hit =
            |at: &usize| place.is_none_or(|it| (it..=it.saturating_add(slack)).contains(at));
        for (at, entry) in stash.iter().enumerate().filter(|(at, _)| is_hit(at)) {
            let files = match entry {
                StashEntry::Stored(id) if self.baseline.stash.contains(id) => {
                    return Ok(Some(Loss::UsersStash(at)));
                }
                StashEntry::Stored(id) => {
                    let files = stash::files(repository, id)?.into_iter();
                    self.foreign_where(files, |file| !stash::is_applied(repository, id, file))
                }
                StashEntry::Planned(files) => self.foreign(files.iter().cloned()),
                StashEntry::Possible => continue,
            };
            if !files.is_empty() {
                return Ok(Some(Loss::Stashed(files)));
            }
        }
        if let Some(place) = place.filter(|&place| place < stash.len()) {
            stash.remove(place);
            self.stash = Some(stash);
        }
        Ok(None)
    }

    /// The loss from commits that no ref would lead to any more.
    fn move_ref(
        &self,
        repository: &Repository,
        name: &str,
        to: Option<&str>,
    ) -> io::Result<Option<Loss>> {
        if name.contains(UNKNOWN) {
            return Ok(Some(Loss::Unknown));
        }
        let Some(tip) = repository.resolve(name) else { return Ok(None) };
        let full = repository.word(&["symbolic-ref", "--quiet", "--", name]);
        let excluded = format!("--exclude={}", full.as_deref().unwrap_or(name));
        let target = to.and_then(|to| repository.resolve(to));
        let mut orphans =
            vec!["rev-list", &tip, "--not", "--exclude=refs/stash", &excluded, "--glob=refs/*"];
        orphans.extend(target.as_deref());
        let all = repository.lines(&orphans)?;
        if all.is_empty() {
            return Ok(None);
        }
        orphans.extend(self.baseline.tips.iter().map(String::as_str));
        let new = repository.lines(&orphans)?;
        if let Some(commit) = all.iter().find(|commit| !new.contains(commit)) {
            return Ok(Some(Loss::Commits {
                newest: commit.clone(),
                count: all.len() - new.len(),
            }));
        }
        let files = self
            .foreign(repository.touched_by(&new.iter().map(String::as_str).collect::<Vec<_>>())?);
        Ok((!files.is_empty()).then_some(Loss::Committed(files)))
    }

    fn stash(&mut self, repository: &Repository) -> io::Result<&mut Vec<StashEntry>> {
        let entries = match self.stash.take() {
            Some(entries) => entries,
            None => stash::entries(repository)?.into_iter().map(StashEntry::Stored).collect(),
        };
        Ok(self.stash.insert(entries))
    }

    /// Whether discarding `change` loses something of the user's.
    fn is_users(&self, change: &Change, keeps_index: bool) -> bool {
        let is_kept = |staged: &String| {
            *staged == change.in_head || (keeps_index && *staged == change.in_index)
        };
        !self.baseline.staged.get(&change.path).is_none_or(is_kept)
            || (!keeps_index && self.baseline.was_staged_by_run(&change.path))
            || !(self.is_own_work)(&change.path)
    }

    fn is_foreign(&self, file: &Path) -> bool {
        self.baseline.staged.contains_key(file)
            || self.baseline.was_staged_by_run(file)
            || !(self.is_own_work)(file)
    }

    /// Enough of the `files` that are not the run's alone to name in a refusal.
    fn foreign(&self, files: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        self.foreign_where(files, |_| true)
    }

    fn foreign_where(
        &self,
        files: impl IntoIterator<Item = PathBuf>,
        is_lost: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let files = BTreeSet::from_iter(files).into_iter();
        files.filter(|file| self.is_foreign(file) && is_lost(file)).take(MAX_NAMED + 1).collect()
    }
}

/// Git stops for an untracked file where `revision` has one, but overwrites an ignored file.
fn ignored_in_the_way(repository: &Repository, revision: &str) -> io::Result<Vec<PathBuf>> {
    let Some(tree) = repository.resolve(revision) else { return Ok(Vec::new()) };
    let files = repository.in_the_way(&tree, &[])?;
    if files.is_empty() {
        return Ok(files);
    }
    let literal = |file: &PathBuf| format!(":(literal){}", file.display());
    repository.others(UntrackedFiles::Ignored, &files.iter().map(literal).collect::<Vec<_>>())
}

fn is_absent(id: &str) -> bool {
    id.bytes().all(|digit| digit == b'0')
}
