//! Hides files inside a working tree without git seeing a change.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use muleteer_core::is_dotenv;

use crate::Confinement;
use crate::git::Repository;
use crate::variables::Variables;

/// A folder that holds one of these was made by a tool, and is large.
const GENERATED: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// The checkouts that the step's root is a worktree or a copy of. Their `.env` files are secret
/// too.
pub(super) fn other_trees(confinement: &Confinement) -> BTreeSet<PathBuf> {
    let Confinement { root, frozen, .. } = confinement;
    let main = Repository::of(root).and_then(|found| Some(found.shared.parent()?.to_owned()));
    let trees = frozen.iter().cloned().chain(main);
    trees.filter(|tree| !tree.starts_with(root) && tree.join(".git").exists()).collect()
}

/// Where the `.env` files under `tree` lead.
pub(super) fn dotenv_files(tree: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), vec![tree.to_owned()]);
    while let Some(folder) = folders.pop() {
        let (known, mut generated) = (folders.len(), false);
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.extend((name != ".git" && name != "node_modules").then(|| entry.path()));
            } else if is_dotenv(name.as_ref()) {
                found.extend(entry.path().canonicalize().ok().filter(|real| real.is_file()));
            } else {
                generated |= GENERATED.iter().any(|mark| name == *mark);
            }
        }
        if generated && folder != tree {
            folders.truncate(known);
        }
    }
    found
}

/// The `paths` in which git tracks nothing. A mask on another would be committed as a change.
pub(super) fn untracked(
    mut paths: Vec<PathBuf>,
    tree: &Path,
    variables: &Variables,
) -> Vec<PathBuf> {
    let inside: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(tree).ok()).collect();
    if inside.is_empty() || !tree.join(".git").exists() {
        return paths;
    }
    let list = ["ls-files", "-z", "--recurse-submodules", "--"].map(Path::new);
    let listed = git(tree, variables, list.into_iter().chain(inside)).unwrap_or_default();
    for name in listed.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let tracked = tree.join(OsStr::from_bytes(name));
        paths.retain(|path| !tracked.starts_with(path));
    }
    paths
}

/// The patterns that the user has git ignore in every repository.
pub(super) fn ignored(root: &Path, variables: &Variables) -> Vec<u8> {
    let chosen = git(root, variables, ["config", "--path", "core.excludesFile"]);
    let usual = || {
        let settings = variables.path("XDG_CONFIG_HOME");
        Some(settings.or_else(|| Some(variables.path("HOME")?.join(".config")))?.join("git/ignore"))
    };
    let theirs = chosen.map(|path| root.join(OsStr::from_bytes(path.trim_ascii_end())));
    // The list is readable in the sandbox, so it takes nothing from a file that a command could name.
    let theirs = theirs.or_else(usual).and_then(|path| path.canonicalize().ok()).filter(|path| {
        path.file_name().is_some_and(|name| {
            ["ignore", "exclude"].iter().any(|word| name.to_string_lossy().contains(word))
        })
    });
    theirs.and_then(|path| fs::read(path).ok()).unwrap_or_default()
}

/// Makes git ignore `masked` as well as `patterns`. Otherwise `git add -A` would commit the masks.
pub(super) fn ignore(
    masked: &[PathBuf],
    mut patterns: Vec<u8>,
    root: &Path,
    variables: &mut Variables,
    list: &Path,
) -> io::Result<()> {
    for path in masked.iter().filter_map(|path| path.strip_prefix(root).ok()) {
        patterns.extend(b"\n/");
        for &byte in path.as_os_str().as_bytes() {
            patterns.extend(br"\*?[ ".contains(&byte).then_some(b'\\'));
            patterns.push(byte);
        }
    }
    fs::write(list, patterns)?;

    let count = variables.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
    let index: u16 = count.unwrap_or(0);
    variables.set(format!("GIT_CONFIG_KEY_{index}"), "core.excludesFile");
    variables.set(format!("GIT_CONFIG_VALUE_{index}"), list);
    variables.set("GIT_CONFIG_COUNT", (u32::from(index) + 1).to_string());
    Ok(())
}

/// This runs outside the sandbox, so the repository's settings must not make it start a program.
fn git(
    tree: &Path,
    variables: &Variables,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Option<Vec<u8>> {
    let programs = variables.search_path().map(|folder| folder.join("git"));
    let mut programs = programs.filter(|program| !program.starts_with(tree));
    let mut git = Command::new(programs.find(|program| program.is_file())?);
    git.args(["--literal-pathspecs", "-c", "core.fsmonitor=false"]).args(arguments);
    git.current_dir(tree).envs(variables.0.iter().cloned()).stdin(Stdio::null());
    git.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
}
