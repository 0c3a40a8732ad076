//! Git acts on Muleteer's own folder, whatever the repository's settings say.

use muleteer_workspace::Grove;

use crate::{Bed, REPOSITORY, sh};

const STATE: &str = "git fsck --no-dangling; git status -sb; git rev-parse HEAD; cat b mine";

#[tokio::test]
async fn a_shared_core_worktree_never_leads_a_reset_to_the_users_files() {
    let submodule = "git init -qb main ../outer; cd ../outer
        git -c protocol.file.allow=always submodule -q add ../project inner; cd inner";
    for (setup, root) in [
        ("git config core.worktree \"$PWD\"", ""),
        ("git config core.worktree ../..", "../elsewhere"),
        (submodule, "../outer/inner"),
    ] {
        let moved = "mkdir -p ../elsewhere/store; mv .git b src .gitignore ../elsewhere
            cd ../elsewhere; mv .git store/git; echo 'gitdir: store/git' > .git";
        let moved = if root == "../elsewhere" { moved } else { ":" };
        let bed = Bed::new(&format!(
            "{REPOSITORY}; {moved}; {setup}; git config extensions.worktreeConfig true
             echo edited > b; echo mine > mine"
        ));
        let project = bed.place(root);
        let before = sh(&project.root, STATE);

        let grove = Grove::open(&bed.git, &project, &bed.base.join("trees"), "m").await.unwrap();
        let head = grove.head().await.unwrap();
        grove.tree("one", &head).await.unwrap();
        let tree = grove.tree("one", &head).await.unwrap();
        let folder = &tree.place().root;
        let agent = "git reset -q --hard; git clean -qffdx; cat b; git rev-parse --show-toplevel";
        assert_eq!(sh(folder, agent), format!("b\n{}", folder.display()), "{setup}");
        grove.clear().await.unwrap();
        assert_eq!(sh(&project.root, STATE), before, "{setup}");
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
