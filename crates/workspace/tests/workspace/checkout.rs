use std::process::{self, Command, Stdio};

use muleteer_core::{Fault, Worktree};
use muleteer_workspace::{Checkout, locate};
use tokio::task::JoinSet;

use crate::{Bed, REPOSITORY, git, sh};

const TRACES: &str =
    "git branch --format='%(refname:short)'; git worktree list | wc -l | tr -d ' '; ls -A ../trees";

async fn open(bed: &Bed, cwd: &str) -> Result<Checkout, Fault> {
    Checkout::open(&bed.git, &bed.place(cwd), &bed.base.join("trees/one"), "run/one").await
}

#[tokio::test]
async fn an_untouched_worktree_leaves_no_trace() {
    let bed = Bed::new(&format!("{REPOSITORY}; echo dirty > src/a"));
    let checkout = open(&bed, "src").await.unwrap();
    assert_eq!(checkout.place().cwd, bed.base.join("trees/one/src"));
    assert_eq!(sh(&checkout.place().cwd, "cat a; mkdir out; touch out/built"), "a");
    assert_eq!(checkout.close().await, Ok(None));
    assert_eq!(sh(&bed.root, TRACES), "main\n1");
}

#[tokio::test]
async fn work_of_any_kind_is_kept_across_attempts() {
    let commit = "git commit -q --allow-empty -m work";
    for work in [
        "echo more >> b",
        "touch new",
        "rm b",
        commit,
        &format!("{commit}; git checkout -q --detach main"),
    ] {
        let bed = Bed::new(&format!("{REPOSITORY}; git config status.showUntrackedFiles no"));
        sh(&open(&bed, "").await.unwrap().place().root, work);
        let kept = open(&bed, "").await.unwrap().close().await;
        assert_eq!(
            kept,
            Ok(Some(Worktree { path: bed.base.join("trees/one"), branch: "run/one".into() })),
            "{work}"
        );
    }
}

#[tokio::test]
async fn a_worktree_is_compared_with_the_commit_that_it_began_at() {
    let bed = Bed::new(REPOSITORY);
    drop(open(&bed, "").await.unwrap());
    sh(&bed.root, "git commit -q --allow-empty -m later");
    assert_eq!(open(&bed, "").await.unwrap().close().await, Ok(None));
}

#[tokio::test]
async fn a_half_made_worktree_is_made_again() {
    let note = "mkdir ../trees; echo $(git rev-parse HEAD) run/one > ../trees/one.unfinished";
    let add = "git worktree add -q --no-checkout -b run/one ../trees/one";
    for crash in [
        ": > ../trees/one.unfinished",
        "mkdir .git/refs/heads/run; touch .git/refs/heads/run/one.lock",
        "git branch run/one",
        &format!("{add}; cd .git/worktrees/one; echo initializing > locked; : > commondir"),
        &format!("{add}; touch .git/worktrees/one/index.lock ../trees/one/b"),
        &format!("{add}; rm -r ../trees/one .git/worktrees/one/gitdir"),
        "mkdir -p .git/worktrees/one1; : > .git/worktrees/one1/gitdir",
    ] {
        let bed = Bed::new(&format!("{REPOSITORY}; {note}; {crash}"));
        let checkout = open(&bed, "").await.unwrap();
        assert_eq!(sh(&checkout.place().root, "cat b; git status -sb"), "b\n## run/one", "{crash}");
        assert_eq!(checkout.close().await, Ok(None));
        assert_eq!(sh(&bed.root, TRACES), "main\n1", "{crash}");
        assert_eq!(sh(&bed.root, "find .git -path '*/worktrees/*'"), "", "{crash}");
    }
}

#[tokio::test]
async fn a_deleted_worktree_is_replaced_and_its_branch_spared() {
    let bed = Bed::new(REPOSITORY);
    sh(
        &open(&bed, "").await.unwrap().place().root,
        "git commit -q --allow-empty -m work; rm -rf \"$PWD\"",
    );
    assert_eq!(open(&bed, "").await.unwrap().keep().await.branch, "run/one-2");
    assert_eq!(sh(&bed.root, "git log -1 --format=%s run/one"), "work");
}

/// The test starts copies of itself in a project, and each stands for a run.
#[tokio::test]
async fn many_at_once_from_several_processes_do_not_collide() {
    let place = locate(".".as_ref()).unwrap();
    if place.cwd.join("be-a-run").exists() {
        let mut steps = JoinSet::new();
        for number in 0..4 {
            let (place, folder) =
                (place.clone(), place.cwd.join(format!("../trees/{}-{number}", process::id())));
            steps.spawn(async move {
                Checkout::open(&git(), &place, &folder, "same").await?.close().await
            });
        }
        return assert_eq!(steps.join_all().await, vec![Ok(None); 4]);
    }
    let bed = Bed::new(&format!("{REPOSITORY}; touch be-a-run"));
    let mut copy = Command::new(std::env::current_exe().unwrap());
    copy.arg("many_at_once").current_dir(&bed.root).env_clear().stdout(Stdio::piped());
    for run in [(); 3].map(|()| copy.spawn().unwrap()) {
        let said = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
        assert!(said.contains("ok. 1 passed"), "{said}");
    }
    assert_eq!(sh(&bed.root, TRACES), "main\n1");
}

#[tokio::test]
async fn what_cannot_work_is_a_clear_fault() {
    for (script, said) in [
        ("true", "is not a git repository"),
        ("git init -q", "has no commit yet"),
        (
            &format!("{REPOSITORY}; mkdir -p ../trees/one; touch ../trees/one/mine"),
            "is not this step's worktree",
        ),
    ] {
        let fault = open(&Bed::new(script), "").await.err().unwrap();
        assert!(fault.message.contains(said) && fault.hint.is_some(), "{fault:?}");
    }
}
