//! What agents do with git in a worktree, and what of it reaches the user's repository.

use muleteer_workspace::{Start, operation_in_progress};

use crate::{Bed, REPOSITORY, SOUND, open, sh, within};

const WORK: &str = "echo work > work; git add work; git commit -qm work";
const USERS: &str = "git rev-parse main topic v1; git stash list; git status -sb";

fn bed() -> Bed {
    Bed::new(&format!("{REPOSITORY}; git branch topic; git tag v1; echo mine > b; git stash -q"))
}

#[tokio::test]
async fn the_users_branches_and_stash_are_out_of_reach_and_no_commit_is_lost() {
    for (script, holder) in [
        (format!("git checkout -qB main; {WORK}"), "run/one"),
        (format!("git checkout -q topic; {WORK}"), "run/one"),
        (
            format!("{WORK}; git branch -f topic; git tag -f v1; git update-ref refs/heads/main @"),
            "run/one",
        ),
        (
            format!("git branch -qD main topic; git stash clear; {WORK}; git gc -q --prune=now"),
            "run/one",
        ),
        (format!("git checkout -q --detach; {WORK}"), "run/one"),
        (format!("git checkout -qb feature; {WORK}"), "feature"),
        (format!("git checkout -q topic; {WORK}; git checkout -q -"), "run/one-topic"),
        (format!("git checkout -q --detach; {WORK}; git checkout -q -"), "run/one-detached"),
        (format!("git commit -qm a --allow-empty; git checkout -q @~; {WORK}"), "run/one-2"),
        ("! git stash pop; echo work > work; git add work; git stash -q".into(), "run/one-stash"),
    ] {
        let bed = bed();
        let before = sh(&bed.root, USERS);
        let worktree = bed.worktree(Start::Head).await;
        within(&worktree, &script);
        assert_eq!(sh(&bed.root, &format!("{SOUND}; {USERS}")), before, "{script}");

        worktree.hand_back().await.unwrap();
        worktree.remove().await.unwrap();
        assert_eq!(sh(&bed.root, &format!("{SOUND}; {USERS}")), before, "{script}");
        let holders = "git branch --format='%(refname:short)' | while read -r b; do
            if git cat-file -e $b:work 2>/dev/null; then echo $b; fi; done";
        assert_eq!(sh(&bed.root, holders), holder, "{script}");
    }
}

#[tokio::test]
async fn each_worktree_has_a_stash_of_its_own_that_outlasts_an_attempt() {
    let bed = bed();
    let first = bed.worktree(Start::Head).await;
    within(&first, "echo one > b; git stash -q");
    first.hand_back().await.unwrap();
    let other = open(&bed.place(""), &bed.base.join("trees/two"), Start::Head).await.unwrap();
    assert_eq!(within(&other, "git stash list"), "");
    assert_eq!(within(&bed.worktree(Start::Head).await, "git stash pop -q; cat b"), "one");
}

#[tokio::test]
async fn at_rest_it_is_an_ordinary_worktree_with_its_index_and_its_unfinished_merge() {
    let bed = bed();
    sh(&bed.root, "git switch -q topic; echo theirs > b; git commit -qam b; git switch -q main");
    let first = bed.worktree(Start::Head).await;
    within(&first, "echo ours > b; git commit -qam b; ! git merge topic; echo both > b; git add b");
    first.hand_back().await.unwrap();
    sh(&bed.root, SOUND);
    assert_eq!(operation_in_progress(&bed.git, &first.place().root).await, Some("merge"));

    let second = bed.worktree(Start::Head).await;
    within(&second, "git commit -q --no-edit");
    second.hand_back().await.unwrap();
    within(&second, &format!("test -z \"$(git status -s)\"; {WORK}"));
    let look = "git branch --merged run/one topic; git show run/one:b run/one:work";
    assert_eq!(sh(&bed.root, look), "  topic\nboth\nwork");
    sh(&bed.root, "git worktree remove ../trees/one");
}

#[tokio::test]
async fn a_branch_that_the_user_moved_meanwhile_stays_where_they_put_it() {
    let bed = bed();
    let worktree = bed.worktree(Start::Head).await;
    within(&worktree, WORK);
    sh(&bed.root, "git commit -qm mine --allow-empty; git update-ref refs/heads/run/one main");
    assert_eq!(worktree.hand_back().await.unwrap().branch, "run/one-2");
    assert_eq!(
        sh(&bed.root, "git log -1 --format=%s run/one; git show run/one-2:work"),
        "mine\nwork"
    );
}

#[tokio::test]
async fn a_worktree_of_a_worktree_starts_from_its_commits_and_can_be_merged_there() {
    let bed = bed();
    let run = bed.worktree(Start::Head).await;
    within(&run, WORK);
    let step = open(run.place(), &bed.base.join("trees/step"), Start::Head).await.unwrap();
    within(&step, "cp work more; git add more; git commit -qm more");
    step.hand_back().await.unwrap();
    step.remove_with_unused_branch().await.unwrap();
    assert_eq!(within(&run, "git merge -q run/step; cat more"), "work");
    run.hand_back().await.unwrap();
    let look = format!("{SOUND}; git show run/one:more; git branch --list 'run/*' | wc -l");
    assert_eq!(sh(&bed.root, &look).replace(' ', ""), "work\n2");
}

#[tokio::test]
async fn every_unfinished_command_is_seen() {
    let sides = "git switch -qc side; echo 1 > b; git commit -qam 1; echo 3 > b; git commit -qam 3
                 git switch -q main; echo 2 > b; git commit -qam 2";
    for (script, command) in [
        (":", None),
        ("! git merge side", Some("merge")),
        ("! git rebase side", Some("rebase")),
        ("! git rebase --apply side", Some("rebase")),
        ("git bisect start", Some("bisect")),
        ("! git cherry-pick side", Some("cherry-pick")),
        ("! git cherry-pick side~ side; git commit -qam one", Some("cherry-pick")),
        ("! git revert side", Some("revert")),
        ("git format-patch --stdout -1 side | git am || true", Some("am")),
    ] {
        let bed = Bed::new(&format!("{REPOSITORY}; {sides}; {script}"));
        assert_eq!(operation_in_progress(&bed.git, &bed.root).await, command, "{script}");
    }
}
