//! Brings a leg's changes into a tree that others may have changed meanwhile.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Component, Path, PathBuf};

use muleteer_core::{Change, ChangeKind, Fault, StepId};

use super::{GitId, Tree, text, unexpected};
use crate::cannot;

const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// What a merge did.
#[derive(Default)]
pub(crate) struct Merged {
    pub(crate) changes: Vec<Change>,
    /// The files that were left as they were. The step's version, if it has one, is beside each.
    pub(crate) conflicts: Vec<PathBuf>,
    /// The ignored files that the step replaced without having seen them.
    pub(crate) displaced: Vec<PathBuf>,
    /// The files whose changes were dropped, since this machine withholds them.
    pub(crate) withheld: Vec<PathBuf>,
}

#[derive(Clone, PartialEq, Eq)]
struct Blob {
    mode: String,
    id: GitId,
}

/// A file before and after. Absent where there is none.
type Edit = (Option<Blob>, Option<Blob>);

/// How the name ends of a file that holds `step`'s side of a conflict.
pub(crate) fn side_suffix(step: &StepId) -> String {
    format!(".conflict-{step}")
}

impl Tree {
    /// Applies the difference between `base` and `theirs`. A second time, that changes nothing.
    ///
    /// What it displaces is first copied to `replaced_folder`.
    pub(crate) async fn merge(
        &mut self,
        base: &str,
        theirs: &str,
        step: &StepId,
        replaced_folder: &Path,
    ) -> Result<Merged, Fault> {
        let mut merged = Merged::default();
        if base == theirs {
            return Ok(merged);
        }
        let mut incoming = self.diff(base, theirs).await?;
        incoming.retain(|path, _| is_plain(path));
        let withheld = incoming.extract_if(.., |path, _| {
            self.filter.withholds(path, muleteer_workspace::Destination::Worker)
        });
        merged.withheld = withheld.map(|(path, _)| path).collect();
        // A pass that takes up an earlier one's leg does not know which ignored files went out.
        let sent = incoming.iter().filter(|(_, (old, _))| old.is_some());
        self.want(sent.map(|(path, _)| path.clone()));
        let now = self.snapshot().await?;
        let ours = if now == base { BTreeMap::new() } else { self.diff(base, &now).await? };

        let (mut writes, mut sides) = (Vec::new(), Vec::new());
        for (path, (old, new)) in incoming {
            let settled = match ours.get(&path).map(|(_, ours)| ours) {
                Some(ours) if *ours != new => self.combine(&old, ours, &new).await?.map(Some),
                _ => Some(new.clone()),
            };
            let kind = match (&old, settled) {
                (_, None) => {
                    merged.conflicts.push(path.clone());
                    sides.extend(new.map(|new| (beside(&path, &path, step), new)));
                    continue;
                }
                (_, Some(None)) => self.remove_file(&path).map(|()| ChangeKind::Removed)?,
                (old, Some(Some(blob))) => {
                    writes.push((path.clone(), blob));
                    if old.is_some() { ChangeKind::Modified } else { ChangeKind::Added }
                }
            };
            let path = path.to_string_lossy().into_owned();
            merged.changes.push(Change { path, kind, approximate: false });
        }
        // Only now, since a removal may have cleared the way.
        for (path, _) in &mut writes {
            if let Some(obstacle) = self.obstacle(path) {
                merged.changes.retain(|change| Path::new(&change.path) != path);
                merged.conflicts.push(obstacle.to_owned());
                *path = beside(path, obstacle, step);
            }
        }
        writes.extend(sides.into_iter().map(|(path, blob)| match self.obstacle(&path) {
            Some(obstacle) => (beside(&path, obstacle, step), blob),
            None => (path, blob),
        }));
        merged.conflicts.dedup();
        merged.displaced = self.write(&writes, replaced_folder).await?;
        self.want(writes.into_iter().map(|(path, _)| path));
        Ok(merged)
    }

    /// The files in this tree that a merge of the same two may write.
    pub(crate) async fn affected(&self, base: &str, theirs: &str) -> Result<Vec<PathBuf>, Fault> {
        let incoming =
            if base == theirs { BTreeMap::new() } else { self.diff(base, theirs).await? };
        Ok(incoming
            .into_keys()
            .filter(|path| is_plain(path))
            .map(|path| self.root.join(path))
            .collect())
    }

    async fn diff(&self, from: &str, to: &str) -> Result<BTreeMap<PathBuf, Edit>, Fault> {
        let raw = self.git.run(&self.root, &["diff-tree", "-r", "-z", from, to]).await?;
        let mut fields = raw.split(|&byte| byte == 0);
        let mut edits = BTreeMap::new();
        while let (Some(line), Some(path)) = (fields.next(), fields.next()) {
            let line = String::from_utf8_lossy(line);
            let words: Vec<&str> = line.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old, new, _] = words[..] else {
                return Err(unexpected("a difference"));
            };
            let blob = |mode: &str, id: &str| {
                (mode != "000000" && mode != SUBMODULE)
                    .then(|| Blob { mode: mode.to_owned(), id: id.to_owned() })
            };
            edits
                .insert(OsStr::from_bytes(path).into(), (blob(old_mode, old), blob(new_mode, new)));
        }
        Ok(edits)
    }

    /// Both edits of one file together, unless they touch the same lines or it is not text.
    async fn combine(
        &self,
        old: &Option<Blob>,
        ours: &Option<Blob>,
        theirs: &Option<Blob>,
    ) -> Result<Option<Blob>, Fault> {
        let (Some(old), Some(ours), Some(theirs)) = (old, ours, theirs) else { return Ok(None) };
        if [old, ours, theirs].iter().any(|blob| blob.mode == LINK) {
            return Ok(None);
        }
        let scratch = self.scratch()?;
        let git = self.git.pointed("GIT_INDEX_FILE", &scratch.path().join("index"));
        let files = [("ours", ours), ("old", old), ("theirs", theirs)]
            .map(|(name, blob)| (PathBuf::from(name), blob.clone()));
        check_out(&git.pointed("GIT_WORK_TREE", scratch.path()), scratch.path(), &files).await?;
        if git
            .run(scratch.path(), &["merge-file", "--quiet", "ours", "old", "theirs"])
            .await
            .is_err()
        {
            return Ok(None);
        }
        let store = ["hash-object", "-w", "--no-filters", "ours"];
        let mode = if old.mode == theirs.mode { &ours.mode } else { &theirs.mode };
        Ok(Some(Blob { mode: mode.clone(), id: text(git.run(scratch.path(), &store).await?) }))
    }

    /// What git would destroy in order to write `path`: a folder there, or a file or link above it.
    fn obstacle<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_folder = |path| self.root.join(path).symlink_metadata().ok().map(|it| it.is_dir());
        let above =
            path.ancestors().skip(1).filter(|above| is_folder(*above) == Some(false)).last();
        above.or((is_folder(path) == Some(true)).then_some(path))
    }

    /// Also removes the folders that this leaves empty, as git does.
    fn remove_file(&self, path: &Path) -> Result<(), Fault> {
        let file = self.root.join(path);
        if self.obstacle(path).is_some() || file.symlink_metadata().is_err() {
            return Ok(());
        }
        fs::remove_file(&file).map_err(cannot("remove", &file))?;
        let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != self.root);
        let _ = folders.try_for_each(fs::remove_dir);
        Ok(())
    }

    /// Gives those that took the place of a different file which no snapshot holds.
    async fn write(
        &self,
        files: &[(PathBuf, Blob)],
        replaced_folder: &Path,
    ) -> Result<Vec<PathBuf>, Fault> {
        let mut displaced = Vec::new();
        if files.is_empty() {
            return Ok(displaced);
        }
        let scratch = self.scratch()?;
        let git = self.git.pointed("GIT_INDEX_FILE", &scratch.path().join("index"));
        let staged = scratch.path().join("files");
        fs::create_dir(&staged).map_err(cannot("create", &staged))?;
        check_out(&git.pointed("GIT_WORK_TREE", &staged), &staged, files).await?;
        for (path, _) in files {
            let (source, target) = (staged.join(path), self.root.join(path));
            let is_unseen = self.files.version(path).is_none() && target.symlink_metadata().is_ok();
            if is_unseen && fs::read(&target).ok() != fs::read(&source).ok() {
                let copy = replaced_folder.join(path);
                replace(&target, &copy).map_err(cannot("write", &copy))?;
                displaced.push(path.clone());
            }
            replace(&source, &target).map_err(cannot("write", &target))?;
        }
        Ok(displaced)
    }

    fn scratch(&self) -> Result<tempfile::TempDir, Fault> {
        let store = self.index.parent().unwrap_or(&self.index);
        tempfile::tempdir_in(store).map_err(cannot("write in", store))
    }
}

async fn check_out(
    git: &muleteer_workspace::Git,
    folder: &Path,
    files: &[(PathBuf, Blob)],
) -> Result<(), Fault> {
    let entries = files.iter().flat_map(|(path, Blob { mode, id })| {
        [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
    });
    git.feed(folder, &["update-index", "-z", "--index-info"], &Vec::from_iter(entries)).await?;
    git.run(folder, &["checkout-index", "--all"]).await.map(drop)
}

/// All or nothing, so that a merge that is cut off can be done again. A private file stays private.
fn replace(source: &Path, target: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::{OpenOptionsExt as _, PermissionsExt as _, symlink};

    muleteer_os::replace_with(target, |draft| {
        if let Ok(destination) = source.read_link() {
            return symlink(destination, draft);
        }
        let mut draft = fs::File::options().write(true).create_new(true).mode(0o600).open(draft)?;
        std::io::copy(&mut fs::File::open(source)?, &mut draft)?;
        let new = source.metadata()?.permissions().mode();
        let old = target.symlink_metadata().ok().filter(fs::Metadata::is_file);
        let old = old.map_or(new, |old| old.permissions().mode());
        let mode = match (old & 0o100 != 0, new & 0o100 != 0) {
            (false, true) => old | (old & 0o444) >> 2,
            (true, false) => old & !0o111,
            _ => old,
        };
        draft.set_permissions(fs::Permissions::from_mode(mode))
    })
}

/// `path`, with the step's suffix on the part of it that is `obstacle`.
fn beside(path: &Path, obstacle: &Path, step: &StepId) -> PathBuf {
    let mut side = obstacle.as_os_str().to_owned();
    side.push(side_suffix(step));
    let mut side = PathBuf::from(side);
    side.extend(path.strip_prefix(obstacle).into_iter().flatten());
    side
}

/// Whether `path` stays inside the tree and out of its repository.
fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}
