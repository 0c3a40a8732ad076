//! Making a worktree, taking it up again, and knowing what would go with it.

use std::path::PathBuf;
use std::process::{self, Command, Stdio};

use muleteer_workspace::{BranchSpec, MissionRepo, Repository, Start, Worktree, locate};
use tokio::task::JoinSet;

use crate::{Bed, REPOSITORY, git, open, sh, within};

const TRACES: &str = "git branch --format='%(refname:short)'; git worktree list | wc -l | tr -d ' '
                      ls -A ../trees; find .git -path '*/worktrees/*' -o -path '*/muleteer-runs/*'";

async fn discard(worktree: Worktree) {
    worktree.hand_back().await.unwrap();
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
    worktree.remove_with_unused_branch().await.unwrap();
}

#[tokio::test]
async fn an_untouched_worktree_leaves_no_trace() {
    let bed = Bed::new(&format!("{REPOSITORY}; echo dirty > src/a"));
    let worktree = open(&bed.place("src"), &bed.base.join("trees/one"), Start::Head).await.unwrap();
    assert_eq!(worktree.place().cwd, bed.base.join("trees/one/src"));
    let caches = "mkdir -p out/cache __pycache__ node_modules; touch __pycache__/a node_modules/b
                  touch out/cache/CACHEDIR.TAG out/cache/built; ln -s /usr .venv";
    assert_eq!(sh(&worktree.place().cwd, &format!("cat a; {caches}; git add -A")), "a");
    sh(&bed.root, "git commit -q --allow-empty -m later");
    discard(worktree).await;
    assert_eq!(sh(&bed.root, TRACES), "main\n1");
}

#[tokio::test]
async fn whatever_no_commit_holds_is_unsaved_across_attempts() {
    let nested = "git init -q lib; cd lib; echo x > x; git add x; git commit -qm x; cd ..";
    for (work, unsaved) in [
        ("echo more >> b", "b"),
        ("echo more >> b; git add b", "b"),
        ("touch new", "new"),
        ("rm b", "b"),
        ("mkdir -p out/deep; touch out/deep/report", "out/deep/report"),
        ("git init -q src", "src/.git"),
        (&format!("{nested}; git add lib 2>/dev/null; git commit -qm link"), "lib"),
    ] {
        let bed = Bed::new(&format!("{REPOSITORY}; git config status.showUntrackedFiles no"));
        let first = bed.worktree(Start::Head).await;
        within(&first, work);
        first.hand_back().await.unwrap();
        let second = bed.worktree(Start::Head).await;
        assert_eq!(second.unsaved().await, Ok(vec![unsaved.into()]), "{work}");
    }
}

#[tokio::test]
async fn an_output_is_work_even_in_a_cache() {
    let bed = Bed::new(REPOSITORY);
    let first = bed.worktree(Start::Head).await;
    within(&first, "mkdir out; touch out/CACHEDIR.TAG out/object out/report");
    first.add_outputs(["out/report".into()]).unwrap();
    assert_eq!(bed.worktree(Start::Head).await.unsaved().await, Ok(vec!["out/report".into()]));
}

#[tokio::test]
async fn listed_files_are_copied_and_never_committed() {
    let bed = Bed::new(&format!(
        "printf '/out/*.conf\\nlocal\\n' > .worktreeinclude; {REPOSITORY}
         mkdir out; echo conf > out/a.conf; touch out/other; echo local > local"
    ));
    let worktree = bed.worktree(Start::Head).await;
    assert_eq!(within(&worktree, "ls out; cat local; git add -A; git status -s"), "a.conf\nlocal");
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
    within(&worktree, "echo changed > out/a.conf; git add -f local");
    worktree.commit("work").await.unwrap();
    assert!(!worktree.hand_back().await.unwrap().is_ahead);
    assert_eq!(worktree.only_copies().await, Ok(vec![PathBuf::from("out/a.conf")]));
}

#[tokio::test]
async fn a_dependency_folder_that_the_project_tracks_is_work() {
    let bed = Bed::new(&format!("mkdir node_modules; touch node_modules/a; {REPOSITORY}"));
    let worktree = bed.worktree(Start::Head).await;
    within(
        &worktree,
        "cd node_modules; touch b; git add -A; touch c; mkdir ../.venv; touch ../.venv/d",
    );
    worktree.commit("work").await.unwrap();
    worktree.hand_back().await.unwrap();
    assert_eq!(
        sh(&bed.root, "git diff --name-only main run/one"),
        "node_modules/b\nnode_modules/c"
    );
}

#[tokio::test]
async fn a_nested_repository_is_committed_as_its_files() {
    let bed = Bed::new(REPOSITORY);
    let worktree = bed.worktree(Start::Head).await;
    within(
        &worktree,
        "git init -q empty; echo e > empty/e
         git init -q lib; cd lib; echo x > x; git add x; git commit -qm x; cd ..
         git add lib 2>/dev/null; git commit -qm link",
    );
    worktree.commit("work").await.unwrap();
    worktree.hand_back().await.unwrap();
    assert_eq!(sh(&bed.root, "git diff --name-only main run/one"), "empty/e\nlib/x");
    assert_eq!(worktree.unsaved().await, Ok(vec!["empty/.git".into(), "lib/.git".into()]));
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
        let worktree = bed.worktree(Start::Head).await;
        assert_eq!(within(&worktree, "cat b; git status -sb"), "b\n## run/one", "{crash}");
        discard(worktree).await;
        assert_eq!(sh(&bed.root, TRACES), "main\n1", "{crash}");
    }
}

#[tokio::test]
async fn a_worktree_that_is_gone_comes_back_with_its_commits() {
    let bed = Bed::new(REPOSITORY);
    let commit = "echo new > new; git add new; git commit -qm work";
    within(&bed.worktree(Start::Head).await, &format!("{commit}; rm -rf \"$PWD\""));
    let second = bed.worktree(Start::Head).await;
    assert_eq!(within(&second, "cat new; git status -sb"), "new\n## run/one");
    discard(second).await;
    assert_eq!(within(&bed.worktree(Start::Head).await, "git log -1 --format=%s"), "work");
}

#[tokio::test]
async fn a_branch_of_the_same_name_is_taken_up_only_on_request() {
    for (adopt, branch) in [(true, "run/a"), (false, "run/a-2")] {
        let bed =
            Bed::new(&format!("{REPOSITORY}; git branch run/a; git rm -q b; git commit -qm c"));
        let repository = Repository::open(&bed.git, &bed.root).await.unwrap();
        let (folder, spec) = (bed.base.join("one"), Some(BranchSpec { name: "run/a", adopt }));
        let worktree =
            Worktree::open(&repository, &bed.place(""), &folder, Start::Head, spec).await;
        assert_eq!(worktree.unwrap().branch().unwrap(), branch);
        assert_eq!(folder.join("b").exists(), adopt);
    }
}

#[tokio::test]
async fn worktrees_of_the_first_release_are_taken_up() {
    let of_step = "echo $(git rev-parse HEAD) old > .git/worktrees/one/muleteer-origin";
    let of_run = "mkdir .git/muleteer-runs; echo old ${PWD%/*}/trees/one > .git/muleteer-runs/one";
    for record in [of_step, of_run] {
        let bed = Bed::new(&format!(
            "{REPOSITORY}; git worktree add -q -b old ../trees/one; {record}; mkdir node_modules
             ln -s $PWD/node_modules ../trees/one; cd ../trees/one; touch draft; git add -A"
        ));
        let worktree = bed.worktree(Start::Head).await;
        worktree.commit("work").await.unwrap();
        assert_eq!(worktree.hand_back().await.unwrap().branch, "old");
        assert_eq!(sh(&bed.root, "git diff --name-only main old"), "draft");
    }

    let bed = Bed::new(&format!(
        "{REPOSITORY}; git worktree add -q --detach ../m/task-1; cd ../m
         printf worker > task-1.tenant; touch task-1/draft"
    ));
    let repository = Repository::open(&bed.git, &bed.root).await.unwrap();
    let mission = MissionRepo::new(repository, &bed.place(""), &bed.base, "m").unwrap();
    let tree = mission.worktree_for_step("worker", "task-1", "main").await.unwrap();
    let work = tree.commit("main", "main", "work").await.unwrap();
    assert_eq!(sh(&bed.root, &format!("git diff --name-only main {work}")), "draft");
}

#[tokio::test]
async fn what_is_not_provably_its_own_is_never_touched() {
    for setup in ["touch mine", "echo gitdir: $PWD/../../project/.git > .git; touch mine"] {
        let bed =
            Bed::new(&format!("{REPOSITORY}; mkdir -p ../trees/one; cd ../trees/one; {setup}"));
        let folder = bed.base.join("trees/one");
        let fault = open(&bed.place(""), &folder, Start::Head).await.err().unwrap();
        assert!(fault.message.contains("is not a worktree of the project"), "{fault:?}");
        assert!(folder.join("mine").exists());
    }
}

#[tokio::test]
async fn a_locked_worktree_is_never_removed() {
    let bed = Bed::new(REPOSITORY);
    let worktree = bed.worktree(Start::Head).await;
    sh(&bed.root, "git worktree lock ../trees/one");
    assert!(worktree.remove().await.unwrap_err().message.ends_with("is locked"));
    assert!(bed.base.join("trees/one/b").exists());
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
                let repository = Repository::open(&git(), &place.root).await.unwrap();
                let same = Some(BranchSpec { name: "same", adopt: false });
                let worktree = Worktree::open(&repository, &place, &folder, Start::Head, same);
                discard(worktree.await.unwrap()).await;
            });
        }
        return assert_eq!(steps.join_all().await.len(), 4);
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
