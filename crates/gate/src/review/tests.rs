use std::fs;
use std::process::Command;
use std::sync::Arc;

use muleteer_core::{Grant, Policy};
use tempfile::TempDir;

use super::*;
use crate::{Action, Scope};

const START: &str =
    "git init -qb main; mkdir src; for f in src/a src/b src/own top; do echo 1 > $f; done
                     echo '*.log' > .gitignore; git add -A; git commit -qm start";

/// A repository in which the run made every change to a file whose name starts with `own`.
struct Project {
    gate: Gate,
    _folder: TempDir,
}

impl Project {
    fn new(setup: &str) -> Self {
        Self::under(Policy::default(), setup)
    }

    fn under(policy: Policy, setup: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().canonicalize().unwrap().join(name);
        for name in ["project", "home", "tmp"] {
            fs::create_dir(path(name)).unwrap();
        }
        let settings = "[user]\nname = a\nemail = a@example.invalid\n[protocol]\nallow = always\n";
        fs::write(path("home/.gitconfig"), settings).unwrap();
        let scope = Scope {
            root: path("project"),
            home: Some(path("home")),
            temp: vec![path("tmp")],
            environment: [
                ("PATH".into(), env!("PATH").into()),
                ("HOME".into(), path("home").into()),
            ]
            .into(),
            ..Scope::default()
        };
        shell(&scope, &format!("{START}\n{setup}"));
        Self { gate: Gate::under(Arc::new(policy), scope).unwrap(), _folder: folder }
    }

    fn judge(&self, command: &str) -> Result<(), Denial> {
        let is_own = |path: &Path| path.file_name().unwrap().to_str().unwrap().starts_with("own");
        self.gate.decide(&Action::Run(command))?;
        self.gate.review_git(command, &is_own)
    }

    /// Runs `command`, which the gate must allow.
    #[track_caller]
    fn run(&self, command: &str) -> &Self {
        self.allows(&[command]);
        shell(self.gate.scope(), command);
        self
    }

    #[track_caller]
    fn allows(&self, commands: &[&str]) -> &Self {
        for command in commands {
            assert_eq!(self.judge(command), Ok(()), "{command}");
        }
        self
    }

    /// The reason of each refusal must hold `words`.
    #[track_caller]
    fn refuses(&self, words: &str, commands: &[&str]) -> &Self {
        for command in commands {
            let decision = self.judge(command);
            assert!(
                decision.as_ref().is_err_and(|it| it.reason.contains(words)),
                "{command}: {decision:?}"
            );
        }
        self
    }
}

#[track_caller]
fn shell(scope: &Scope, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&scope.root).env_clear();
    let output = shell.envs(scope.environment.iter().cloned()).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

#[test]
fn only_the_run_s_own_changes_can_be_overwritten() {
    let aliases =
        "git config alias.co checkout; git config --global alias.nuke '!f() { git co -f; }; f'";
    Project::new(&format!("git branch other; echo 2 | tee src/a src/own; {aliases}"))
        .refuses(
            "did not make, in src/a",
            &[
                "git checkout -- .",
                "git checkout .",
                "git checkout src",
                "git checkout -f",
                "git checkout -qf other",
                "git checkout other -- src/a",
                "git checkout HEAD src/a",
                "git restore .",
                "git restore -SW :/",
                "git restore -s other 'src/*'",
                "git restore src/*",
                "git switch -f other",
                "git switch --discard-changes other",
                "git reset --har",
                "git rm -rf src",
                "git mv -f top src/a",
                "git checkout-index -fa",
                "git read-tree -u --reset HEAD",
                "git rebase --abort",
                "git -C src restore a",
                "cd src && env timeout 5 git checkout a",
                "cd absent; git checkout .",
                "cd ../tmp/absent; git checkout .",
                "cd \"$PLACE\" && git checkout a",
                "git checkout -- $(git diff --name-only)",
                "git restore \"src/$NAME\"",
                "git restore --pathspec-from-file=list",
                "git diff | git apply -R",
                "git add -u && git reset --merge",
                "git co -- src/a",
                "git nuke",
            ],
        )
        .refuses("cannot tell", &["GIT_WORK_TREE=. git checkout .", "git --git-dir=.git clean -f"])
        .allows(&[
            "git checkout -- src/own top",
            "cd src && git restore own",
            "git co src/own",
            "git restore . ':!src/a'",
            "git checkout other -- src/b",
            "git checkout other",
            "git switch -c new",
            "git checkout -b new other",
            "git reset --merge",
            "git reset",
            "git rm -f src/own",
            "git mv -f top src",
            "b=$(git branch --show-current); git checkout other; git checkout $b",
            "git rm --cached src/a",
            "git diff src/own | git apply -R",
            "cp -r . ../tmp/copy && cd ../tmp/copy && git checkout .",
        ]);
    Project::new("echo 2 > src/own").allows(&[
        "git reset --hard",
        "git checkout -f",
        "git restore .",
    ]);
}

#[test]
fn what_the_user_staged_is_kept() {
    let project = Project::new("echo 2 | tee src/own src/a new; git add -A; echo 3 > src/a");
    project
        .refuses(
            "in src/a",
            &["git restore --staged src/a", "git reset src/a", "git rm -f --cached src/a"],
        )
        .refuses(
            "src/own",
            &[
                "git checkout HEAD src/own",
                "git reset --merge",
                "git reset src/own && git restore src/own",
            ],
        )
        .refuses("in new", &["git reset new && git clean -f"])
        .run("echo 3 > src/own")
        .run("git restore src/own")
        .run("git restore --staged src/own")
        .refuses("in src/own", &["git restore src/own"]);
}

#[test]
fn only_the_run_s_own_files_can_be_cleaned() {
    let setup = "git checkout -qb other; touch kept.log notes; git add -f .; git commit -qm more; git checkout -q main
                 mkdir src/new made; touch src/new/draft src/own2 made/own kept.log notes; git init -q made/nested";
    Project::new(setup)
        .refuses(
            "in src/new/draft",
            &["git clean -fd src", "git clean -f src", "cd src; git clean -fd"],
        )
        .refuses(
            "in kept.log",
            &["git clean -fX", "git clean -fx '*.log'", "git switch other", "git merge other"],
        )
        .refuses(
            "notes",
            &["git clean -f", "git checkout -f other", "git add -A && git reset --hard"],
        )
        .refuses("in made/nested", &["git clean -ffd made"])
        .allows(&[
            "git clean -fd made",
            "cd src; git clean -f",
            "git clean -fd -e notes -e new",
            "git clean -ndx",
            "git reset --hard",
        ]);
}

#[test]
fn a_stash_is_dropped_only_when_nothing_of_the_user_s_goes_with_it() {
    let project = Project::new("echo 2 > src/own; git stash -q");
    let users = "stash@{0}, which may be the user's";
    project
        .refuses(
            users,
            &[
                "git stash drop",
                "git stash clear",
                "git stash pop",
                "git stash && git stash pop",
                "git update-ref -d refs/stash",
            ],
        )
        .refuses("which may be the user's", &["make && git stash && git stash drop"])
        .allows(&["git stash apply", "echo 2 > src/own && git stash && git stash pop"])
        .run("echo 3 > src/own && git stash")
        .refuses("stash@{1}", &["git stash drop 1"])
        .refuses(users, &["git stash drop; git stash drop"])
        .run("git stash drop");

    Project::new("echo 2 > src/a; touch draft")
        .refuses("in draft, src/a", &["git stash -u && git stash drop"])
        .allows(&["git stash -u && make; git stash pop"])
        .run("git stash -u")
        .refuses(
            "in draft, src/a",
            &["git stash drop", "git stash clear", "git stash pop && git reset --hard"],
        )
        .run("git stash apply")
        .run("git stash drop");
}

#[test]
fn the_user_s_commits_stay_on_a_branch() {
    let setup = "git branch merged; git checkout -qb topic; git commit -qm t --allow-empty
                 git checkout -q main; git commit -qm m --allow-empty; echo 2 > src/a";
    Project::new(setup)
        .refuses(
            "on no branch (1,",
            &[
                "git branch -D topic",
                "git branch -f topic main",
                "git checkout -B topic",
                "git reset --keep HEAD~1",
                "git update-ref -d HEAD",
                "git branch -M merged topic",
            ],
        )
        .refuses(
            "may erase",
            &[
                "git reflog expire --all",
                "git gc --prune=now",
                "git prune",
                "git -c gc.reflogExpire=now gc",
            ],
        )
        .allows(&[
            "git branch -D merged",
            "git branch -M renamed",
            "git reset --soft HEAD~1",
            "git gc",
            "git prune -n",
        ])
        .run("git commit -qam all")
        .refuses(
            "drop commits that hold changes that this run did not make, in src/a",
            &["git reset --hard HEAD~1"],
        )
        .run("echo 2 > src/own && git commit -qam own")
        .run("git reset --hard HEAD~1");
}

#[test]
fn submodules_and_the_user_s_worktrees_are_looked_into() {
    let setup = "git clone -q . ../library; git submodule -q add ../library lib; git commit -qm lib
                 git worktree add -q ../tmp/side; echo 2 | tee lib/top ../tmp/side/top";
    Project::new(setup)
        .refuses(
            "in lib/top",
            &[
                "git submodule foreach git reset --hard",
                "git submodule -q foreach --recursive 'git checkout .'",
                "git submodule deinit -f lib",
                "git submodule update --force",
                "git -C lib restore .",
                "git reset --hard --recurse-submodules",
                "git rm -f lib",
            ],
        )
        .refuses(
            "side/top",
            &["git worktree remove -f ../tmp/side", "git worktree remove --force side"],
        )
        .allows(&[
            "git reset --hard",
            "git submodule update --init",
            "git submodule foreach git clean -fd",
        ]);
}

#[test]
fn git_is_not_left_to_stop_at_a_protected_file() {
    let setup = "mkdir -p .claude/workflows; echo 1 > .claude/workflows/x.js; git add -A; git commit -qm x
                 git checkout -qb plain; echo 2 > top; git commit -qam top
                 git checkout -qb other; echo 2 > .claude/workflows/x.js; git commit -qam x; git checkout -q main";
    let held = "rewrite .claude/workflows/x.js";
    Project::new(setup)
        .refuses(
            held,
            &[
                "git checkout other",
                "git switch other",
                "git merge other",
                "git rebase other",
                "git reset --hard other",
                "git cherry-pick other",
                "git revert HEAD",
                "git restore -s other .",
                "git rm -r .claude",
                "git mv .claude old",
                "git rebase plain other",
                "git pull",
                "git fetch && git merge origin/main",
                "git switch \"$B\"",
            ],
        )
        .allows(&[
            "git checkout plain && git checkout -",
            "git merge plain",
            "git rebase plain",
            "git cherry-pick plain",
            "git stash",
        ]);

    let edited = Project::new(&format!("{setup}; echo 3 | tee top .env .claude/workflows/x.js"));
    edited
        .refuses(held, &["git stash", "git stash -u", "git merge --autostash plain"])
        .refuses("rewrite .env", &["git stash -a -- . ':!.claude'"])
        .allows(&["git switch plain", "git stash -u -- :/ ':(top,exclude).claude/workflows'"]);
    let grant = Grant::Write(edited.gate.scope().root.join(".claude/workflows"));
    assert_eq!(edited.judge("git stash").unwrap_err().grant, Some(grant));
}

#[test]
fn looking_runs_nothing_that_the_repository_names_and_writes_nothing() {
    let project = Project::new(
        "echo '* filter=a=b' > .gitattributes; git config core.fsmonitor 'touch ran; false'
         git config filter.a=b.clean 'touch ran; cat'; git config filter.a=b.required true
         echo 2 > src/a; touch -d 2001-01-01 top",
    );
    let root = &project.gate.scope().root;
    let index = fs::read(root.join(".git/index")).unwrap();
    project.refuses("in src/a", &["git checkout ."]).allows(&["git stash"]);
    assert!(!root.join("ran").exists());
    assert_eq!(fs::read(root.join(".git/index")).unwrap(), index);
}

#[test]
fn only_a_git_folder_that_the_run_made_can_be_damaged() {
    let project = Project::new("git init -q theirs");
    project
        .refuses(
            "damage the repository",
            &["rm -rf .git/objects/ab", "rm -rf theirs/.git", "chmod -R 0 .git", "rm .git/*"],
        )
        .allows(&[
            "rm .git/refs/heads/main.lock",
            "rm -rf .git/rebase-merge",
            "git -C theirs config user.name a",
        ]);
    // A file's times come from a clock that lags by a tick.
    let own = project.gate.scope().root.join("own/.git");
    while !own.exists() || project.gate.paths.predates_run(&own) {
        shell(project.gate.scope(), "rm -rf own; git init -q own");
    }
    project.allows(&["rm -rf own/.git"]);
}

/// The user has a stash entry, an edit, a draft and an ignored file.
const USERS_WORK: &str = "echo stashed > src/a; git stash -q; echo edited > src/a
                          echo draft > src/draft; echo log > kept.log";

#[test]
fn each_refusal_names_the_user_s_work_that_would_go() {
    let project = Project::new(USERS_WORK);
    project
        .refuses("did not make, in src/a", &["git checkout -- ."])
        .refuses("did not make, in src/draft", &["git clean -fd src"])
        .refuses("did not make, in kept.log", &["git clean -fX"])
        .refuses("did not make, in src/a, src/draft", &["git stash -u && git stash drop"])
        .run("git stash -qu")
        .refuses("did not make, in src/a, src/draft", &["git stash drop"])
        .run("git stash pop -q")
        .refuses("did not make, in src/a", &["git checkout -f"])
        .refuses("may be the user's", &["git stash drop"])
        .refuses("could damage the repository", &["rm -rf .git/objects"]);
    let intact = r#"test "$(cat src/a src/draft kept.log | xargs) $(git show stash:src/a)" = "edited draft log stashed""#;
    shell(project.gate.scope(), intact);
}

#[test]
fn the_rule_can_be_turned_off() {
    let policy = Policy { disabled_rules: vec![DISCARD_WORK.into()], ..Policy::default() };
    Project::under(policy, "echo 2 > top").allows(&["git reset --hard", "git gc --prune=now"]);
}
