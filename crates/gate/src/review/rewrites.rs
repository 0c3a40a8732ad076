//! Which protected files the operations of one command would have git write or delete.
//!
//! Git does not check first that it can, and would stop halfway at a file that is mounted
//! read-only.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use muleteer_sandbox::Confinement;

use super::refusal::Rewrite;
use super::repository::Repository;
use super::stash;
use crate::programs::git_operations::{Operation, UntrackedFiles};
use crate::shell::UNKNOWN;

/// Follows one command through one repository.
pub(super) struct Rewrites<'a> {
    confinement: &'a Confinement,
    /// The commit that an earlier operation would have checked out.
    head: Option<String>,
    has_fetched: bool,
    has_stashed: bool,
}

impl<'a> Rewrites<'a> {
    pub(super) fn new(confinement: &'a Confinement) -> Self {
        Self { confinement, head: None, has_fetched: false, has_stashed: false }
    }

    pub(super) fn of(
        &mut self,
        repository: &Repository,
        operation: &Operation,
    ) -> io::Result<Option<Rewrite>> {
        let is_known = revisions(operation).iter().all(|revision| self.is_known(revision));
        let files = if is_known {
            self.written(repository, operation)?
        } else {
            [repository.tracked(&[])?, self.others(repository, UntrackedFiles::Untracked, &[])?]
                .concat()
        };
        let files = self.protected(repository, files)?;
        let kind = match operation {
            _ if !is_known => Rewrite::Unforeseeable,
            Operation::Stash { .. } => Rewrite::Stashed,
            Operation::Overwrite { .. } | Operation::Clean(_) | Operation::Remove(_) => {
                Rewrite::Named
            }
            _ => Rewrite::Committed,
        };
        Ok((!files.is_empty()).then(|| kind(files)))
    }

    /// Whether `revision` means now what it will mean when git runs.
    fn is_known(&self, revision: &str) -> bool {
        let may_be_remote = revision.contains(['/', '@']) || revision.contains("FETCH_HEAD");
        !(revision.contains(UNKNOWN) || (self.has_fetched && may_be_remote))
    }

    fn written(
        &mut self,
        repository: &Repository,
        operation: &Operation,
    ) -> io::Result<Vec<PathBuf>> {
        let head = self.head.clone().unwrap_or_else(|| "HEAD".to_owned());
        // Git itself refuses a revision that does not exist, before it changes anything.
        let from_head =
            |revision: &str| match (repository.resolve(&head), repository.resolve(revision)) {
                (Some(from), Some(to)) => repository.between(&from, &to),
                _ => Ok(Vec::new()),
            };
        Ok(match operation {
            Operation::Overwrite { source: None, paths } => {
                repository.differing_from(None, paths)?
            }
            Operation::Overwrite { source: Some(source), paths } => {
                match repository.resolve(source) {
                    Some(tree) => repository.differing_from(Some(&tree), paths)?,
                    None => Vec::new(),
                }
            }
            Operation::DiscardStaged(revision) => {
                let staged = repository.changes(&[])?.into_iter().filter(|change| change.staged);
                staged.map(|change| change.path).chain(from_head(revision)?).collect()
            }
            Operation::Remove(paths) => repository.tracked(paths)?,
            Operation::Clean(clean) => {
                self.unless_ignored(repository.cleaned(clean)?, clean.others)
            }
            Operation::Switch(revision) if revision == "-" && self.head.is_some() => {
                self.head = None;
                Vec::new()
            }
            Operation::Switch(revision) => {
                let files = from_head(revision)?;
                if revision != "HEAD" || self.head.is_none() {
                    self.head = repository.resolve(revision);
                }
                files
            }
            Operation::Merge { revision, autostash } => {
                let mut files = from_head(revision)?;
                if let Some(theirs) = repository.resolve(revision)
                    && let Some(base) = repository.word(&["merge-base", &head, &theirs])
                {
                    let incoming = BTreeSet::from_iter(repository.between(&base, &theirs)?);
                    files.retain(|file| incoming.contains(file));
                }
                files.extend(if *autostash { repository.changed(&[])? } else { Vec::new() });
                files
            }
            Operation::Rebase { upstream, onto } => {
                let replayed = repository.touched_by(&[&format!("{upstream}..{head}")]);
                [from_head(onto)?, replayed.unwrap_or_default(), repository.changed(&[])?].concat()
            }
            Operation::Replay(revisions) => {
                let revisions: Vec<_> = revisions.iter().map(String::as_str).collect();
                repository.touched_by(&revisions).unwrap_or_default()
            }
            Operation::Stash { paths, others } => {
                self.has_stashed = true;
                [repository.changed(paths)?, self.others(repository, *others, paths)?].concat()
            }
            Operation::ApplyStash { entry, .. } if !self.has_stashed => {
                let name = stash::place(entry).map(|place| format!("refs/stash@{{{place}}}"));
                match repository.resolve(name.as_ref().unwrap_or(entry)) {
                    Some(id) => {
                        // A stash of some paths also records the other staged files, as they are.
                        let mut files = stash::files(repository, &id)?;
                        files.retain(|file| {
                            self.confinement.freezes(file)
                                && !stash::is_applied(repository, &id, file)
                        });
                        files
                    }
                    None => Vec::new(),
                }
            }
            Operation::Fetch => {
                self.has_fetched = true;
                Vec::new()
            }
            _ => Vec::new(),
        })
    }

    fn others(
        &self,
        repository: &Repository,
        others: UntrackedFiles,
        paths: &[String],
    ) -> io::Result<Vec<PathBuf>> {
        Ok(self.unless_ignored(repository.others(others, paths)?, others))
    }

    /// Leaves out hidden files when git takes only untracked ones, since the sandbox makes git
    /// ignore them.
    fn unless_ignored(&self, mut files: Vec<PathBuf>, others: UntrackedFiles) -> Vec<PathBuf> {
        files.retain(|file| others != UntrackedFiles::Untracked || !self.confinement.masks(file));
        files
    }

    fn protected(&self, repository: &Repository, files: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
        let mut protected = BTreeSet::new();
        for file in files {
            let is_tracked = || {
                let name = format!(":(literal){}", file.display());
                repository.tracked(&[name]).map(|found| found.contains(&file))
            };
            if self.confinement.freezes(&file)
                || (self.confinement.masks(&file) && file.exists() && !is_tracked()?)
            {
                protected.insert(file);
            }
        }
        Ok(protected.into_iter().collect())
    }
}

/// The revisions whose files `operation` would write.
fn revisions(operation: &Operation) -> Vec<&String> {
    match operation {
        Operation::Overwrite { source, .. } => source.iter().collect(),
        Operation::DiscardStaged(revision)
        | Operation::Switch(revision)
        | Operation::Merge { revision, .. } => vec![revision],
        Operation::Rebase { upstream, onto } => vec![upstream, onto],
        Operation::Replay(revisions) => revisions.iter().collect(),
        _ => Vec::new(),
    }
}
