//! A whole run's branch.

use muleteer_workspace::{Branch, Handover, Sprout};

use crate::{Bed, REPOSITORY, sh};

async fn open(bed: &Bed, id: &str, adopt: bool) -> Branch {
    let sprout = Sprout { id, parent: &bed.base.join("trees"), name: "run/a", adopt };
    Branch::open(&bed.git, &bed.place(""), sprout).await.unwrap()
}

#[tokio::test]
async fn a_later_pass_goes_on_from_the_last_commit_and_another_run_does_not() {
    let bed = Bed::new(REPOSITORY);
    let first = open(&bed, "one", false).await;
    let folder = first.place().root.clone();
    assert!(!first.commit("nothing").await.unwrap().is_ahead);
    sh(&folder, "echo new > new");
    let handover = first.commit("work").await.unwrap();
    assert_eq!(handover, Handover { branch: Some("run/a".into()), is_ahead: true });
    first.remove().await.unwrap();
    assert_eq!(sh(&bed.root, "git worktree list | wc -l; ls ../trees").trim(), "1");

    let other = open(&bed, "two", false).await;
    assert_eq!((other.name(), other.place().root.join("new").exists()), ("run/a-2", false));
    let again = open(&bed, "one", false).await;
    assert_eq!((&again.place().root, sh(&folder, "cat new").as_str()), (&folder, "new"));
}

#[tokio::test]
async fn uncommitted_work_survives_a_crash_and_a_half_made_worktree_does_not() {
    let bed = Bed::new(REPOSITORY);
    let folder = open(&bed, "one", false).await.place().root.clone();
    sh(&folder, "echo draft > draft");
    open(&bed, "one", false).await;
    sh(&folder, "test -f draft; rm b; touch ../one.unfinished");
    open(&bed, "one", false).await;
    assert_eq!(sh(&folder, "ls"), "b\nsrc");
}

#[tokio::test]
async fn a_branch_of_the_same_name_is_taken_up_on_request() {
    let bed =
        Bed::new(&format!("{REPOSITORY}; git branch run/a; git rm -q b; git commit -qm gone"));
    assert!(open(&bed, "one", true).await.place().root.join("b").exists());
}

#[tokio::test]
async fn dependencies_are_linked_and_never_committed() {
    let bed = Bed::new(&format!(
        "mkdir -p node_modules web/node_modules; echo x > web/node_modules/x; echo {{}} > web/package.json
         {}",
        REPOSITORY.replace("'out/'", "'node_modules/'")
    ));
    let branch = open(&bed, "one", false).await;
    let folder = &branch.place().root;
    assert_eq!(sh(folder, "test -L node_modules; cat web/node_modules/x"), "x");
    sh(folder, "echo new > new; git add --all; git commit -qm 'with the links'");
    branch.commit("work").await.unwrap();
    branch.remove().await.unwrap();
    assert_eq!(sh(&bed.root, "git diff --name-only main run/a; cat web/node_modules/x"), "new\nx");
}
