//! Starting from the user's files, and keeping their uncommitted work off the branch.

use muleteer_workspace::Start;

use crate::{Bed, REPOSITORY, SOUND, open, sh, within};

const DIRTY: &str = "seq 20 > long; git add long; git commit -qm long; git rm -q src/a
    echo staged > staged; git add staged; echo untracked > untracked; echo KEY=1 > .env
    seq 20 | sed s/^1$/mine/ > long; mkdir node_modules; touch node_modules/x";
const USERS: &str = "cksum .git/index long .env; git --no-optional-locks status -s; git stash list";
const EDIT: &str = "sed s/^20$/theirs/ long > new; mv new long";

fn bed() -> Bed {
    Bed::new(&format!("{REPOSITORY}; {DIRTY}"))
}

#[tokio::test]
async fn agents_see_the_users_files_and_the_branch_has_only_their_own_work() {
    let bed = bed();
    let before = sh(&bed.root, USERS);
    let first = bed.worktree(Start::Files).await;
    let seen = "test ! -e src/a; head -1 long; cat staged untracked .env; git status -s";
    assert_eq!(within(&first, seen), "mine\nstaged\nuntracked\nKEY=1");
    within(&first, &format!("{EDIT}; git add -A; git commit -qm edit -m why; echo new > new"));
    first.commit("rest").await.unwrap();
    assert!(first.hand_back().await.unwrap().notices.is_empty());
    assert_eq!(first.only_copies().await, Ok(vec!["long".into()]));

    let work = "git log --format=%s%b main..run/one; git diff --numstat main run/one";
    assert_eq!(sh(&bed.root, work), "rest\neditwhy\n\n1\t1\tlong\n1\t0\tnew");
    assert_eq!(sh(&bed.root, USERS), before);
    assert_eq!(sh(&bed.root, "git log --all --format=%s -- .env node_modules"), "");

    // A later pass has the same start, whether or not the worktree was kept.
    for (name, is_kept) in [("second", false), ("third", true)] {
        let later = bed.worktree(Start::Files).await;
        assert_eq!(within(&later, seen), "mine\nstaged\nuntracked\nKEY=1");
        within(&later, &format!("grep -q theirs long; touch {name}"));
        later.commit(name).await.unwrap();
        later.hand_back().await.unwrap();
        if !is_kept {
            later.remove().await.unwrap();
        }
        sh(&bed.root, SOUND);
    }
    assert_eq!(sh(&bed.root, "git diff --name-only main run/one"), "long\nnew\nsecond\nthird");
}

#[tokio::test]
async fn work_that_needs_the_users_keeps_it_in_a_commit_of_its_own() {
    let bed = bed();
    let worktree = bed.worktree(Start::Files).await;
    within(&worktree, "echo more >> untracked");
    worktree.commit("work").await.unwrap();
    let notices = worktree.hand_back().await.unwrap().notices;
    assert!(notices[0].contains("your uncommitted changes"), "{notices:?}");
    let look = "git rev-list --count main..run/one; git show --format= --name-only run/one";
    assert_eq!(sh(&bed.root, look), "2\nuntracked");
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
}

#[tokio::test]
async fn the_users_work_stays_off_the_branch_whatever_agents_do_to_the_history() {
    for (script, files) in [
        (":", ""),
        ("touch new; git add new; git commit -q --amend -m mine", "new"),
        ("git reset -q --soft @~; touch new", "new"),
        (
            "git switch -qc side; touch x; git add x; git commit -qm x; git switch -q -
          touch y; git add y; git commit -qm y; git merge -q --no-edit side",
            "x\ny",
        ),
    ] {
        let bed = bed();
        let worktree = bed.worktree(Start::Files).await;
        within(&worktree, script);
        worktree.commit("work").await.unwrap();
        worktree.hand_back().await.unwrap();
        assert_eq!(sh(&bed.root, "git diff --name-only main run/one"), files, "{script}");
        assert_eq!(sh(&bed.root, "git log --branches --format=%s -- untracked"), "", "{script}");
    }
}

#[tokio::test]
async fn changes_that_git_was_told_to_overlook_are_in_the_worktree() {
    let bed = Bed::new(&format!(
        "{REPOSITORY}; git update-index --assume-unchanged b; git update-index --skip-worktree src/a
         echo mine > b; echo mine > src/a"
    ));
    let worktree = open(&bed.place(""), &bed.base.join("trees/one"), Start::Files).await.unwrap();
    assert_eq!(sh(&worktree.place().root, "cat b src/a"), "mine\nmine");
    assert_eq!(sh(&bed.root, "git ls-files -v b src"), "h b\nS src/a");
}
