//! What a git command does to a working tree, its index, its stash and its refs.

use super::{Arguments, among};

/// The pathspec for a whole working tree.
pub(crate) const EVERYTHING: &str = ":/";

/// A git command is one or more of these. `paths` are pathspecs, and an empty list means every file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    /// Replaces files, changed or not, with those of a revision or else of the index.
    Overwrite {
        source: Option<String>,
        paths: Vec<String>,
    },
    /// Resets staged files to a revision, and keeps unstaged changes: `reset --merge`.
    DiscardStaged(String),
    Fixture {
        paths: Vec<String>,
        others: UntrackedFiles,
    },
    Unstage(Vec<String>),
    /// Deletes or moves tracked files, and loses no change to them.
    Remove(Vec<String>),
    Clean(Clean),
    /// Checks out a revision, and keeps local changes.
    Switch(String),
    Merge {
        revision: String,
        autostash: bool,
    },
    /// Checks out `onto`, and replays the commits of `HEAD` that `upstream` lacks.
    Rebase {
        upstream: String,
        onto: String,
    },
    /// Applies or reverts commits, or ranges of them.
    Replay(Vec<String>),
    /// May move any remote-tracking branch.
    Fetch,
    Stash {
        paths: Vec<String>,
        others: UntrackedFiles,
    },
    /// Applies the stash entry of this name.
    ApplyStash {
        entry: String,
        drops: bool,
    },
    /// Drops the stash entry of this name, or else all of them.
    DropStash(Option<String>),
    /// Points a ref at a revision, or else deletes it.
    MoveRef {
        name: String,
        to: Option<String>,
    },
    /// Deletes reflogs or unreachable objects, from which lost work is recovered.
    EraseHistory,
    /// Overwrites the files of submodules, and deletes these `others` in them.
    ResetSubmodules {
        paths: Vec<String>,
        others: UntrackedFiles,
    },
    RemoveWorktree {
        folder: String,
        force: bool,
    },
}

/// Which of the files that git does not track an operation takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UntrackedFiles {
    None,
    Untracked,
    Ignored,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Clean {
    pub(crate) paths: Vec<String>,
    pub(crate) others: UntrackedFiles,
    pub(crate) excluded: Vec<String>,
    pub(crate) enters_folders: bool,
    pub(crate) takes_repositories: bool,
}

/// What only the repository can tell about a command.
pub(crate) trait RepositoryFacts {
    /// Whether `word` names a revision rather than a file.
    fn is_revision(&self, word: &str) -> bool;
    fn is_folder(&self, path: &str) -> bool;
    /// Whether a boolean setting is on.
    fn is_on(&self, setting: &str) -> bool;
}

/// The operations of `words`, which start at git's subcommand. Absent if it may be an alias.
pub(crate) fn operations(
    words: &[String],
    context: &impl RepositoryFacts,
) -> Option<Vec<Operation>> {
    let (name, rest) = words.split_first()?;
    let given = SubcommandArguments::new(name, rest);
    let is_dry = among(name, "add clean mv prune reflog rm") && given.has("-n --dry-run");
    if is_dry || given.has("-h --help") {
        return Some(Vec::new());
    }
    let mut operations = match name.as_str() {
        "checkout" | "switch" => given.checkout(name == "switch", context),
        "restore" => given.restore(),
        "reset" => given.reset(context),
        "stash" => given.stash(),
        "branch" | "update-ref" => given.move_ref(name == "branch"),
        "merge" | "pull" | "rebase" | "cherry-pick" | "revert" | "am" => {
            given.combine(name, context)
        }
        "add" | "stage" | "clean" | "rm" | "mv" | "checkout-index" | "read-tree" => {
            given.on_files(name, context)
        }
        "submodule" | "worktree" | "bisect" | "remote" => given.with_verb(name),
        "fetch" => vec![Operation::Fetch],
        "gc" | "prune" | "reflog" | "repack" | "filter-repo" => {
            given.erases_history(name).then_some(Operation::EraseHistory).into_iter().collect()
        }
        "commit" if given.has("-a --all") || given.operand(0).is_some() => {
            vec![Operation::Fixture { paths: given.paths(0), others: UntrackedFiles::None }]
        }
        "apply" | "clone" | "commit" | "config" | "init" | "push" | "tag" => Vec::new(),
        _ => return None,
    };
    let recurses = || {
        !given.has("--no-recurse-submodules")
            && (given.has("--recurse-submodules") || context.is_on("submodule.recurse"))
    };
    let overwritten = operations.iter().find_map(|operation| match operation {
        Operation::Overwrite { paths, .. } if recurses() => Some(paths.clone()),
        _ => None,
    });
    operations.extend(
        overwritten.map(|paths| Operation::ResetSubmodules { paths, others: UntrackedFiles::None }),
    );
    Some(operations)
}

/// Splits a `pull` into what to fetch, and what to do with `FETCH_HEAD`.
pub(crate) fn split_pull(
    arguments: &[String],
    context: &impl RepositoryFacts,
) -> (Vec<String>, Operation) {
    let (given, revision) = (SubcommandArguments::new("pull", arguments), "FETCH_HEAD".to_owned());
    let rebases =
        given.has("-r --rebase") || (context.is_on("pull.rebase") && !given.has("--no-rebase"));
    let rest = if rebases {
        Operation::Rebase { upstream: revision.clone(), onto: revision }
    } else {
        given.merge(revision, context)
    };
    (given.paths(0), rest)
}

struct SubcommandArguments<'a> {
    arguments: Arguments<'a>,
    /// How many operands come before `--`, if that is there.
    before_dashes: Option<usize>,
}

impl<'a> SubcommandArguments<'a> {
    fn new(name: &str, words: &'a [String]) -> Self {
        let valued = match name {
            "checkout" => "-b -B --orphan --conflict --pathspec-from-file",
            "switch" => "-c -C --create --force-create --orphan --conflict",
            "restore" => "-s --source --conflict --pathspec-from-file",
            "commit" => "-c -C -F -m --author --date --file --fixup --message --trailer",
            "clean" => "-e --exclude",
            "stash" | "update-ref" => "-m --message --pathspec-from-file",
            "merge" | "pull" => "-m -F -s -X --message --file --strategy --strategy-option",
            "rebase" => "-s -X -x --onto --exec --strategy --strategy-option",
            "cherry-pick" | "revert" => "-m -X --mainline --strategy --strategy-option",
            _ => "--pathspec-from-file --prefix",
        };
        let dashes = words.iter().position(|word| word == "--");
        let before_dashes = dashes.map(|at| Arguments::new(&words[..at], valued).operands.len());
        Self { arguments: Arguments::new(words, valued), before_dashes }
    }

    /// Git also takes the start of a long option for the whole.
    fn has(&self, names: &str) -> bool {
        let abbreviates = |given: &str| {
            given.len() > 3
                && given != "--force"
                && names.split(' ').any(|name| name.starts_with("--") && name.starts_with(given))
        };
        self.arguments.has(names) || self.arguments.options.iter().any(|(it, _)| abbreviates(it))
    }

    fn value(&self, names: &str) -> Option<String> {
        self.arguments.values(names).pop().map(str::to_owned)
    }

    fn operand(&self, at: usize) -> Option<String> {
        self.arguments.operands.get(at).map(|&word| word.to_owned())
    }

    /// The operands after the first `skipped`, as pathspecs.
    fn paths(&self, skipped: usize) -> Vec<String> {
        if self.has("--pathspec-from-file --stdin") {
            return vec![EVERYTHING.to_owned()];
        }
        self.arguments.operands.iter().skip(skipped).map(|&word| word.to_owned()).collect()
    }

    /// Splits `[REVISION] [--] [PATH...]`.
    fn revision_and_paths(&self, context: &impl RepositoryFacts) -> (Option<String>, Vec<String>) {
        let revision = self.operand(0).filter(|first| {
            self.before_dashes.map_or_else(|| context.is_revision(first), |count| count > 0)
        });
        let paths = self.paths(usize::from(revision.is_some()));
        (revision, paths)
    }

    fn checkout(&self, is_switch: bool, context: &impl RepositoryFacts) -> Vec<Operation> {
        let creates = self.has("-b -B --orphan --detach -t --track");
        let (revision, paths) = if is_switch || creates {
            (self.operand(0), Vec::new())
        } else {
            self.revision_and_paths(context)
        };
        if !paths.is_empty() || self.has("-p --patch") {
            return vec![Operation::Overwrite { source: revision, paths }];
        }
        let target = revision.unwrap_or_else(head);
        let mut operations = Vec::new();
        if let Some(branch) = self.value("-B -C --force-create") {
            operations.push(move_branch(&branch, Some(target.clone())));
        }
        if self.has("-f --force --discard-changes") {
            operations.push(overwrite_all(target.clone()));
        }
        if is_switch && self.has("--orphan") {
            operations.push(Operation::Remove(Vec::new()));
        }
        operations.push(Operation::Switch(target));
        operations
    }

    fn restore(&self) -> Vec<Operation> {
        let (paths, source) = (self.paths(0), self.value("-s --source"));
        vec![match (self.has("-S --staged"), self.has("-W --worktree")) {
            (true, false) => Operation::Unstage(paths),
            (true, true) => Operation::Overwrite { source: source.or_else(|| Some(head())), paths },
            (false, _) => Operation::Overwrite { source, paths },
        }]
    }

    fn reset(&self, context: &impl RepositoryFacts) -> Vec<Operation> {
        let target = self.operand(0).unwrap_or_else(head);
        let first = if self.has("--hard") {
            overwrite_all(target.clone())
        } else if self.has("--merge") {
            Operation::DiscardStaged(target.clone())
        } else if self.has("--keep") {
            Operation::Switch(target.clone())
        } else if self.has("--soft") {
            return Vec::new();
        } else {
            return vec![Operation::Unstage(self.revision_and_paths(context).1)];
        };
        vec![first, Operation::MoveRef { name: head(), to: Some(target) }]
    }

    fn stash(&self) -> Vec<Operation> {
        let entry = |at| self.operand(at).unwrap_or_else(|| "0".to_owned());
        let verb = self.operand(0).filter(|_| self.before_dashes != Some(0));
        let push = |paths| {
            let others = match (self.has("-a --all"), self.has("-u --include-untracked")) {
                (true, _) => UntrackedFiles::All,
                (false, true) => UntrackedFiles::Untracked,
                (false, false) => UntrackedFiles::None,
            };
            Operation::Stash { paths, others }
        };
        vec![match verb.as_deref() {
            None => push(self.paths(0)),
            Some("push") => push(self.paths(1)),
            Some("save") => push(Vec::new()),
            Some("apply") => Operation::ApplyStash { entry: entry(1), drops: false },
            Some("pop") => Operation::ApplyStash { entry: entry(1), drops: true },
            Some("branch") => Operation::ApplyStash { entry: entry(2), drops: true },
            Some("drop") => Operation::DropStash(Some(entry(1))),
            Some("clear") => Operation::DropStash(None),
            Some(_) => return Vec::new(),
        }]
    }

    fn move_ref(&self, is_branch: bool) -> Vec<Operation> {
        let (names, forces) = (&self.arguments.operands, self.has("-f --force"));
        if !is_branch {
            return vec![match self.operand(0) {
                None => Operation::EraseHistory,
                Some(name) if among(&name, "refs/stash stash") => Operation::DropStash(None),
                Some(name) => {
                    Operation::MoveRef { name, to: self.operand(1).filter(|_| !self.has("-d")) }
                }
            }];
        }
        if self.has("-D") || (forces && self.has("-d --delete")) {
            let local = names.iter().filter(|_| !self.has("-r --remotes"));
            return local.map(|name| move_branch(name, None)).collect();
        }
        let replaces = self.has("-M -C") || (forces && self.has("-m -c --move --copy"));
        let (name, to) = match names[..] {
            [name] if replaces || forces => (name, "HEAD"),
            [from, name] if replaces => (name, from),
            [name, to] if forces => (name, to),
            _ => return Vec::new(),
        };
        vec![move_branch(name, Some(to.to_owned()))]
    }

    /// The commands that bring in other commits, and may stop at a conflict.
    fn combine(&self, name: &str, context: &impl RepositoryFacts) -> Vec<Operation> {
        if self.has("--abort --skip") {
            let discard = if name == "rebase" { overwrite_all } else { Operation::DiscardStaged };
            return vec![discard(head())];
        }
        if self.has("--continue --quit --edit-todo --show-current-patch") {
            return Vec::new();
        }
        let upstream = || "@{upstream}".to_owned();
        let merge = |revision| self.merge(revision, context);
        match name {
            "pull" => vec![Operation::Fetch, merge(upstream())],
            "merge" if self.operand(0).is_none() => vec![merge(upstream())],
            "merge" => self.paths(0).into_iter().map(merge).collect(),
            "rebase" if self.has("--root") => vec![Operation::Remove(Vec::new())],
            "rebase" => {
                let upstream = self.operand(0).unwrap_or_else(upstream);
                let onto = self.value("--onto").unwrap_or_else(|| upstream.clone());
                let branch = self.operand(1).map(Operation::Switch);
                branch.into_iter().chain([Operation::Rebase { upstream, onto }]).collect()
            }
            "am" => Vec::new(),
            _ => vec![Operation::Replay(self.paths(0))],
        }
    }

    fn merge(&self, revision: String, context: &impl RepositoryFacts) -> Operation {
        let autostash = self.has("--autostash") || context.is_on("merge.autostash");
        Operation::Merge { revision, autostash }
    }

    fn on_files(&self, name: &str, context: &impl RepositoryFacts) -> Vec<Operation> {
        let (paths, forces) = (self.paths(0), self.has("-f --force"));
        match name {
            "add" | "stage" => {
                let others = match (self.has("-u --update"), forces) {
                    (true, _) => UntrackedFiles::None,
                    (false, true) => UntrackedFiles::All,
                    (false, false) => UntrackedFiles::Untracked,
                };
                vec![Operation::Fixture { paths, others }]
            }
            "clean" => vec![Operation::Clean(self.clean())],
            "rm" if self.has("--cached") => vec![Operation::Unstage(paths)],
            "rm" if forces => vec![
                Operation::Overwrite { source: Some(head()), paths: paths.clone() },
                Operation::ResetSubmodules { paths: paths.clone(), others: UntrackedFiles::All },
                Operation::Remove(paths),
            ],
            "rm" => vec![Operation::Remove(paths)],
            "mv" => {
                let Some((target, sources)) = paths.split_last() else { return Vec::new() };
                let replaced = |source: &String| match context.is_folder(target) {
                    true => format!("{target}/{}", source.rsplit('/').next().unwrap_or_default()),
                    false => target.clone(),
                };
                let paths = sources.iter().map(replaced).collect();
                let overwrite =
                    forces.then(|| Operation::Overwrite { source: Some(head()), paths });
                overwrite.into_iter().chain([Operation::Remove(sources.to_vec())]).collect()
            }
            "checkout-index" if forces && !self.has("--prefix --temp") => {
                vec![Operation::Overwrite { source: None, paths }]
            }
            "read-tree" => {
                let target = paths.last().cloned().unwrap_or_else(head);
                vec![match (self.has("-u"), self.has("--reset")) {
                    (true, true) => overwrite_all(target),
                    (true, false) => Operation::Switch(target),
                    (false, _) => Operation::Unstage(Vec::new()),
                }]
            }
            _ => Vec::new(),
        }
    }

    fn clean(&self) -> Clean {
        let forces = self.arguments.options.iter().map(|&(option, _)| match option {
            "--force" => 1,
            long if long.starts_with("--") => 0,
            cluster => cluster.matches('f').count(),
        });
        let named = self.paths(0);
        Clean {
            enters_folders: self.has("-d") || !named.is_empty(),
            takes_repositories: forces.sum::<usize>() > 1,
            paths: if named.is_empty() { vec![".".to_owned()] } else { named },
            others: match (self.has("-x"), self.has("-X")) {
                (true, _) => UntrackedFiles::All,
                (false, true) => UntrackedFiles::Ignored,
                (false, false) => UntrackedFiles::Untracked,
            },
            excluded: self.arguments.values("-e --exclude").into_iter().map(Into::into).collect(),
        }
    }

    fn with_verb(&self, name: &str) -> Vec<Operation> {
        let (paths, force) = (self.paths(1), self.has("-f --force"));
        match (name, self.operand(0).unwrap_or_default().as_str()) {
            ("submodule", "update") if force => {
                vec![Operation::ResetSubmodules { paths, others: UntrackedFiles::None }]
            }
            ("submodule", "deinit") => {
                vec![Operation::ResetSubmodules { paths, others: UntrackedFiles::All }]
            }
            ("worktree", "remove") => paths
                .into_iter()
                .map(|folder| Operation::RemoveWorktree { folder, force })
                .collect(),
            ("bisect", "start" | "good" | "bad" | "old" | "new") => {
                let revisions = paths.iter().take(self.before_dashes.unwrap_or(usize::MAX));
                revisions.map(|it| Operation::Replay(vec![format!("{it}...HEAD")])).collect()
            }
            ("remote", "update") => vec![Operation::Fetch],
            _ => Vec::new(),
        }
    }

    fn erases_history(&self, name: &str) -> bool {
        match name {
            "gc" => self.value("--prune").is_some_and(|age| age != "never"),
            "reflog" => self.operand(0).is_some_and(|verb| among(&verb, "delete drop expire")),
            "repack" => self.has("-a") && self.has("-d") && !self.has("-k --keep-unreachable"),
            "filter-repo" => !self.has("--analyze --dry-run"),
            _ => true,
        }
    }
}

fn head() -> String {
    "HEAD".to_owned()
}

fn overwrite_all(revision: String) -> Operation {
    Operation::Overwrite { source: Some(revision), paths: Vec::new() }
}

fn move_branch(branch: &str, to: Option<String>) -> Operation {
    Operation::MoveRef { name: format!("refs/heads/{branch}"), to }
}
