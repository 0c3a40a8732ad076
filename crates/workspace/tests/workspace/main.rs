//! Worktrees, scratch copies and changed files, against real git.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod dependencies;
mod handover;
mod scratch;
mod setups;
mod snapshots;
mod uncommitted;
mod worktree;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use muleteer_core::{Fault, Place, Secrets};
use muleteer_workspace::{BranchSpec, Git, Repository, SecretFilter, Start, Worktree, locate};
use tempfile::TempDir;

const ENVIRONMENT: [(&str, &str); 6] = [
    ("PATH", concat!(env!("PATH"), ":", env!("CARGO_MANIFEST_DIR"), "/../../.tools/git-filters")),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_NAME", "Test"),
    ("GIT_AUTHOR_EMAIL", "test@example.com"),
    ("GIT_COMMITTER_NAME", "Test"),
    ("GIT_COMMITTER_EMAIL", "test@example.com"),
];

const REPOSITORY: &str =
    "git init -qb main; mkdir src; echo a > src/a; echo b > b; echo 'out/' > .gitignore
                          git add .; git commit -qm first";

/// Fails unless the repository is whole, and stays so when all that nothing refers to is collected.
const SOUND: &str =
    "{ git fsck --no-dangling; git gc -q --prune=now; git log --all; git fsck; } >/dev/null";

/// A project that `script` has set up, with room beside it.
struct Bed {
    git: Git,
    base: PathBuf,
    root: PathBuf,
    _folder: TempDir,
}

impl Bed {
    fn new(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let root = base.join("project");
        std::fs::create_dir(&root).unwrap();
        sh(&root, script);
        Self { git: git(), base, root, _folder: folder }
    }

    fn place(&self, cwd: &str) -> Place {
        locate(&self.root.join(cwd)).unwrap()
    }
}

impl Bed {
    /// The worktree `trees/one`, on the branch `run/one`.
    async fn worktree(&self, start: Start<'_>) -> Worktree {
        open(&self.place(""), &self.base.join("trees/one"), start).await.unwrap()
    }
}

/// A worktree whose branch is named after its folder. Only `.env` is a secret.
async fn open(project: &Place, folder: &Path, start: Start<'_>) -> Result<Worktree, Fault> {
    let repository = Repository::open(&git(), &project.root).await?;
    let repository = repository.with_secrets(secret_filter(&project.root, ".env"));
    let name = format!("run/{}", folder.file_name().unwrap().display());
    let branch = BranchSpec { name: &name, adopt: false };
    Worktree::open(&repository, project, folder, start, Some(branch)).await
}

/// A filter that withholds the files called `name`.
fn secret_filter(root: &Path, name: &'static str) -> SecretFilter {
    SecretFilter::new(root, Secrets::new([].into()), move |path: &Path| path.ends_with(name))
}

fn within(worktree: &Worktree, script: &str) -> String {
    sh(&worktree.place().root, script)
}

fn git() -> Git {
    // As under a git hook. Obeying it would break every test.
    let stray = [("GIT_DIR", "/nonexistent")];
    let environment = ENVIRONMENT
        .into_iter()
        .chain(stray)
        .map(|(name, value)| (name.into(), OsString::from(value)));
    Git::new(environment.collect())
}

fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env_clear()
        .envs(ENVIRONMENT)
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

#[test]
fn the_root_is_the_nearest_repository_or_else_the_working_directory() {
    let bed = Bed::new("mkdir -p plain repo/.git repo/deep/er; ln -s repo/deep link");
    assert_eq!(
        bed.place("link/er"),
        Place { root: bed.root.join("repo"), cwd: bed.root.join("repo/deep/er") }
    );
    assert_eq!(
        bed.place("plain"),
        Place { root: bed.root.join("plain"), cwd: bed.root.join("plain") }
    );
    assert!(locate(&bed.root.join("missing")).is_err());
}
