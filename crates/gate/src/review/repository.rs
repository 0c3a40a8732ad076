//! The state of a repository, as a command that runs in one of its folders would find it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::git::{Git, fields};
use crate::programs::git::SOME_COMMIT;
use crate::programs::git_operations::{Clean, EVERYTHING, RepositoryFacts, UntrackedFiles};
use crate::shell::UNKNOWN;

/// Every path that these methods return is absolute.
pub(super) struct Repository {
    git: Git,
    pub(super) top: PathBuf,
    /// Where pathspecs start. Absent if that is not known, so that they may match any file.
    cwd: Option<PathBuf>,
}

/// A tracked file that differs between `HEAD`, the index and the working tree.
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) staged: bool,
    pub(super) unstaged: bool,
    /// The ids of the file's content. They are all zeros where the file is absent.
    pub(super) in_head: String,
    pub(super) in_index: String,
}

impl Repository {
    pub(super) fn open(git: &Git, top: &Path, cwd: Option<&Path>) -> Self {
        Self { git: git.pinned_to(top), top: top.to_owned(), cwd: cwd.map(Path::to_owned) }
    }

    pub(super) fn cwd(&self) -> &Path {
        self.cwd.as_deref().unwrap_or(&self.top)
    }

    /// Another working tree, such as a submodule's.
    pub(super) fn other(&self, top: &Path) -> Self {
        Self::open(&self.git, top, Some(top))
    }

    pub(super) fn changes(&self, paths: &[String]) -> io::Result<Vec<Change>> {
        let status = "status --porcelain=v2 -z -uno --no-renames --ignore-submodules=all";
        let listed = self.output(status, &[], paths)?;
        let change = |line: &[u8]| {
            let is_conflict = line.starts_with(b"u ");
            let count = if is_conflict { 11 } else { 9 };
            let parts: Vec<_> = line.splitn(count, |&byte| byte == b' ').collect();
            let path = self.path(parts.get(count - 1).filter(|_| !line.starts_with(b"#"))?);
            let id = |at: usize| String::from_utf8_lossy(parts[at]).into_owned();
            let (in_head, in_index) =
                if is_conflict { (id(8), String::new()) } else { (id(6), id(7)) };
            let (staged, unstaged) = (!parts[1].starts_with(b"."), !parts[1].ends_with(b"."));
            Some(Change { path, staged, unstaged, in_head, in_index })
        };
        Ok(fields(&listed).filter_map(change).collect())
    }

    pub(super) fn changed(&self, paths: &[String]) -> io::Result<Vec<PathBuf>> {
        Ok(self.changes(paths)?.into_iter().map(|change| change.path).collect())
    }

    pub(super) fn tracked(&self, paths: &[String]) -> io::Result<Vec<PathBuf>> {
        self.files("ls-files -z --full-name", &[], paths)
    }

    /// The files that git does not track, less nested repositories.
    pub(super) fn others(
        &self,
        others: UntrackedFiles,
        paths: &[String],
    ) -> io::Result<Vec<PathBuf>> {
        let (paths, excluded) = (paths.to_vec(), Vec::new());
        self.cleaned(&Clean {
            paths,
            others,
            excluded,
            enters_folders: true,
            takes_repositories: false,
        })
    }

    /// What `clean` would delete.
    pub(super) fn cleaned(&self, clean: &Clean) -> io::Result<Vec<PathBuf>> {
        let mut options = match clean.others {
            UntrackedFiles::None => return Ok(Vec::new()),
            UntrackedFiles::Untracked => vec!["--exclude-standard"],
            UntrackedFiles::Ignored => vec!["--exclude-standard", "--ignored"],
            UntrackedFiles::All => Vec::new(),
        };
        // With `-X`, git deletes ignored files in untracked folders too.
        let enters = clean.enters_folders || clean.others == UntrackedFiles::Ignored;
        options.extend((!enters).then_some("--directory"));
        options.extend(clean.excluded.iter().flat_map(|pattern| ["--exclude", pattern]));
        let listed = self.output("ls-files -z --full-name --others", &options, &clean.paths)?;
        let takes_folders = clean.enters_folders && clean.takes_repositories;
        let taken = fields(&listed).filter(|name| takes_folders || !name.ends_with(b"/"));
        Ok(taken.map(|name| self.path(name)).collect())
    }

    /// The files that `tree` has and the index lacks, and for which something is on disk.
    pub(super) fn in_the_way(&self, tree: &str, paths: &[String]) -> io::Result<Vec<PathBuf>> {
        let missing = "diff-index -z --name-only --cached --diff-filter=D --ignore-submodules=all";
        let mut files = self.files(missing, &[tree], paths)?;
        files.retain(|file| file.symlink_metadata().is_ok());
        Ok(files)
    }

    /// The files that git would write to make them match `tree`, or else the index.
    pub(super) fn differing_from(
        &self,
        tree: Option<&str>,
        paths: &[String],
    ) -> io::Result<Vec<PathBuf>> {
        let verb = if tree.is_some() { "diff-index" } else { "diff-files" };
        self.files(
            &format!("{verb} -z --name-only --ignore-submodules=all"),
            tree.as_slice(),
            paths,
        )
    }

    pub(super) fn between(&self, from: &str, to: &str) -> io::Result<Vec<PathBuf>> {
        self.files("diff-tree -z -r --name-only", &[from, to], &[])
    }

    /// The files that these commits, or ranges of commits, change.
    pub(super) fn touched_by(&self, revisions: &[&str]) -> io::Result<Vec<PathBuf>> {
        let log = "log -z --format= --name-only --no-walk --root --no-renames --no-relative \
                   --diff-merges=first-parent --no-show-signature --end-of-options";
        let listed = self
            .git
            .output(&self.top, log.split(' ').chain(revisions.iter().copied()).chain(["--"]))?;
        Ok(fields(&listed).map(|name| self.path(name)).collect())
    }

    /// The working trees of the submodules that are checked out, at any depth.
    pub(super) fn submodules(&self, paths: &[String]) -> io::Result<Vec<Self>> {
        let listed = self.output("ls-files -z --full-name --stage", &[], paths)?;
        let links = fields(&listed).filter(|entry| entry.starts_with(b"160000 "));
        let tops = links.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
        let mut found = Vec::new();
        for top in tops.map(|name| self.path(name)) {
            if top.join(".git").exists() && top.canonicalize().is_ok_and(|real| real == top) {
                let submodule = self.other(&top);
                found.extend(submodule.submodules(&[])?);
                found.push(submodule);
            }
        }
        Ok(found)
    }

    /// The id of the commit or tree that `revision` names, as `checkout` would understand it.
    pub(super) fn resolve(&self, revision: &str) -> Option<String> {
        let revision = if revision == "-" { "@{-1}" } else { revision };
        let remote = format!("refs/remotes/*/{revision}");
        let is_plain = !revision.contains(['*', '?', '[']);
        self.word(&["rev-parse", "--quiet", "--verify", "--end-of-options", revision]).or_else(
            || is_plain.then(|| self.word(&["for-each-ref", "--format=%(objectname)", &remote]))?,
        )
    }

    pub(super) fn alias(&self, name: &str) -> Option<String> {
        let meaning =
            self.git.output(&self.top, ["config", "--get", &format!("alias.{name}")]).ok()?;
        Some(String::from_utf8_lossy(&meaning).trim().to_owned())
    }

    /// The lines that git prints for `arguments`.
    pub(super) fn lines(&self, arguments: &[&str]) -> io::Result<Vec<String>> {
        let output = self.git.output(&self.top, arguments)?;
        Ok(String::from_utf8_lossy(&output).lines().map(str::to_owned).collect())
    }

    /// The first line that git prints for `arguments`, if it succeeds.
    pub(super) fn word(&self, arguments: &[&str]) -> Option<String> {
        self.lines(arguments).ok()?.into_iter().next()
    }

    fn files(&self, command: &str, more: &[&str], paths: &[String]) -> io::Result<Vec<PathBuf>> {
        Ok(fields(&self.output(command, more, paths)?).map(|name| self.path(name)).collect())
    }

    fn output(&self, command: &str, more: &[&str], paths: &[String]) -> io::Result<Vec<u8>> {
        let mut pathspecs: Vec<String> = paths.iter().map(|path| widen(path)).collect();
        if pathspecs.is_empty() || self.cwd.is_none() {
            pathspecs = vec![EVERYTHING.to_owned()];
        }
        let options = command.split(' ').chain(more.iter().copied()).chain(["--"]);
        self.git.output(self.cwd(), options.chain(pathspecs.iter().map(String::as_str)))
    }

    fn path(&self, name: &[u8]) -> PathBuf {
        self.top.join(OsStr::from_bytes(name))
    }
}

impl RepositoryFacts for Repository {
    fn is_revision(&self, word: &str) -> bool {
        word.starts_with(SOME_COMMIT) || self.resolve(word).is_some()
    }

    fn is_folder(&self, path: &str) -> bool {
        self.cwd().join(path).is_dir()
    }

    fn is_on(&self, setting: &str) -> bool {
        self.word(&["config", "--type=bool", "--get", setting]).is_some_and(|value| value == "true")
    }
}

/// A pathspec for all that `path` may turn out to be.
fn widen(path: &str) -> String {
    match path.split_once(UNKNOWN) {
        None => path.to_owned(),
        Some((known, _)) if known.is_empty() || known.starts_with(':') => EVERYTHING.to_owned(),
        Some((known, _)) => format!("{known}*"),
    }
}
