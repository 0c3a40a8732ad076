//! Unusual but valid repositories.

use muleteer_workspace::{MissionRepo, Repository, Start};

use crate::{Bed, REPOSITORY, SOUND, open, sh, within};

const ADD_SUBMODULE: &str = "git -c protocol.file.allow=always submodule -q add";
const SHARED_WORKTREE: &str = "git config extensions.worktreeConfig true";

/// Each makes a repository out of `REPOSITORY`, and ends in the project's root.
fn setups() -> Vec<String> {
    let tracked = "git add -A; git add --renormalize .; git commit -qm setup";
    // Like Git LFS, it keeps contents in the git folder.
    let store = r#"mkdir .git/store; echo 'b filter=store' > .gitattributes
        git config filter.store.required true; s='$(git rev-parse --git-common-dir)/store'
        git config filter.store.clean "cat > $s/new\$\$; h=\$(git hash-object --stdin < $s/new\$\$); mv $s/new\$\$ $s/\$h; echo \$h"
        git config filter.store.smudge "cat $s/\$(cat)""#;
    let again = REPOSITORY.replace("git init", "git init $how");
    vec![
        format!("git config core.worktree \"$PWD\"; {SHARED_WORKTREE}"),
        format!(
            "git init -q ../outer; cd ../outer; {ADD_SUBMODULE} ../project in; cd in; {SHARED_WORKTREE}"
        ),
        "git worktree add -q ../linked; cd ../linked".into(),
        "git clone -q --bare . ../bare; cd ../bare; git worktree add -q ../w; cd ../w".into(),
        "git init -q --separate-git-dir ../store".into(),
        "git commit -qm 2 --allow-empty; git clone -q --depth 1 file://$PWD ../s; cd ../s".into(),
        "git switch -q --detach; git config core.splitIndex true; git add -A".into(),
        "git config core.autocrlf true; git config core.safecrlf false".into(),
        "git config commit.gpgSign true; git config submodule.recurse true".into(),
        "git sparse-checkout set --sparse-index other".into(),
        format!("rm -rf .git src; git init -q --ref-format=reftable || :; {REPOSITORY}"),
        format!("rm -rf .git src; how=--object-format=sha256; {again}"),
        "cd ..; mv project 'p #;\"x'; cd p*".into(),
        format!("{store}; {tracked}"),
        format!("git-crypt init; echo 'b filter=git-crypt' > .gitattributes; {tracked}"),
        format!("git lfs install --local; git lfs track b; {tracked}"),
    ]
}

#[tokio::test]
async fn a_worktree_behaves_as_the_project_does_and_leaves_it_alone() {
    let state = "git --no-optional-locks status -sb; git rev-parse HEAD; cat b mine";
    for setup in setups() {
        let bed = Bed::new(REPOSITORY);
        let root = sh(&bed.root, &format!("{{ {setup}; }} >/dev/null; echo mine > mine; pwd -P"));
        let project = bed.place(&root);
        let (before, files) = (sh(&project.root, state), sh(&project.root, "ls"));

        let folder = bed.base.join("trees/one");
        let worktree = open(&project, &folder, Start::Files).await.expect(&setup);
        let look = "git reset -q --hard; git clean -qffdx; git rev-parse --show-toplevel; cat b";
        let seen = format!("{}\nb", folder.display());
        assert_eq!(within(&worktree, look), seen, "{setup}");
        assert_eq!(within(&worktree, "ls; git status -s"), files, "{setup}");
        within(&worktree, "echo work > b; git commit --no-gpg-sign -qam work; echo new > new");
        worktree.commit("rest").await.expect(&setup);
        worktree.hand_back().await.expect(&setup);
        let look = "git rev-parse --show-toplevel; git status -s";
        assert_eq!(within(&worktree, look), format!("{}\n?? mine", folder.display()), "{setup}");
        worktree.remove().await.expect(&setup);

        let repository = Repository::open(&bed.git, &project.root).await.unwrap();
        let mission = MissionRepo::new(repository, &project, &bed.base.join("trees"), "m").unwrap();
        let base = mission.begin(&mut Vec::new()).await.expect(&setup);
        mission.worktree("one", &base.commit).await.expect(&setup);
        let tree = mission.worktree("one", &base.head).await.expect(&setup);
        sh(&tree.place().root, "test ! -e mine; grep -q b b");
        mission.clear().await.expect(&setup);

        assert_eq!(sh(&project.root, &format!("{SOUND}; {state}")), before, "{setup}");
        let merge = "git diff --name-only HEAD run/one; git merge -q run/one; cat b";
        assert_eq!(sh(&project.root, merge), "b\nnew\nwork", "{setup}");
    }
}

#[tokio::test]
async fn a_folder_without_a_sound_git_never_stands_for_the_repository_above() {
    let bed = Bed::new(&format!("{REPOSITORY}; mkdir -p none damaged/.git; echo edited > b"));
    for folder in ["none", "damaged"] {
        assert!(bed.git.run(&bed.root.join(folder), &["reset", "--hard"]).await.is_err());
    }
    assert_eq!(sh(&bed.root, "cat b"), "edited");
}

/// The submodule `lib/a` has a submodule `b`, and neither can be fetched any more.
fn with_submodules() -> Bed {
    Bed::new(&format!(
        "for name in b a; do git init -q ../$name; cd ../$name; echo $name > file
           test $name = b || {ADD_SUBMODULE} ../b b; git add .; git commit -qm first; done
         cd ../project; {REPOSITORY}; {ADD_SUBMODULE} ../a lib/a; git commit -qm submodule
         git -c protocol.file.allow=always submodule -q update --init --recursive; rm -rf ../a ../b"
    ))
}

#[tokio::test]
async fn work_in_submodules_reaches_the_users_copies_of_them() {
    let bed = with_submodules();
    let worktree = bed.worktree(Start::Head).await;
    assert_eq!(within(&worktree, "cat lib/a/file lib/a/b/file; git status -s"), "a\nb");
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
    within(&worktree, "cd lib/a; echo committed > file; git commit -qam work; echo loose > b/new");
    assert!(worktree.unsaved().await.unwrap().contains(&"lib/a/b/new".into()));
    worktree.commit("work").await.unwrap();
    worktree.hand_back().await.unwrap();
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
    worktree.remove().await.unwrap();

    let take = format!(
        "git status -s; git submodule -q foreach --recursive '{SOUND}'; git merge -q run/one
         git submodule -q update --recursive --no-fetch; cat lib/a/file lib/a/b/new"
    );
    assert_eq!(sh(&bed.root, &take), "committed\nloose");
}

#[tokio::test]
async fn a_mission_sees_uncommitted_work_in_a_submodule_and_resets_it_for_checks() {
    let bed = with_submodules();
    sh(&bed.root, "echo mine > lib/a/b/file");
    let repository = Repository::open(&bed.git, &bed.root).await.unwrap();
    let mission = MissionRepo::new(repository, &bed.place(""), &bed.base, "m").unwrap();
    let base = mission.begin(&mut Vec::new()).await.unwrap();
    let tree = mission.worktree("one", &base.commit).await.unwrap();
    let root = tree.place().root.clone();
    assert_eq!(sh(&root, "cat lib/a/b/file; echo work > lib/a/file"), "mine");
    let work = tree.commit(&base.commit, &base.commit, "work").await.unwrap();
    mission.worktree("one", &base.head).await.unwrap();
    assert_eq!(sh(&root, "cat lib/a/file lib/a/b/file"), "a\nb");
    let landed = mission.worktree("two", &base.commit).await.unwrap();
    landed.land(&work, &base.commit, "landed").await.unwrap();
    assert_eq!(sh(&landed.place().root, "cat lib/a/file lib/a/b/file"), "work\nmine");
    assert_eq!(sh(&bed.root, "cd lib/a/b; git status -s"), " M file");

    let tree = mission.worktree("one", &base.head).await.unwrap();
    sh(&root, "echo work > lib/a/file");
    let work = tree.commit(&base.head, &base.head, "work").await.unwrap();
    mission.apply(&work, "merge").await.unwrap();
    assert_eq!(sh(&bed.root, "cat lib/a/file lib/a/b/file"), "work\nmine");
}
