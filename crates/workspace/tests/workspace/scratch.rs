use muleteer_workspace::Scratch;

use crate::{Bed, REPOSITORY, sh};

const FILES: &str = "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort | xargs";

#[tokio::test]
async fn a_copy_has_the_history_the_uncommitted_files_and_the_workflows() {
    let bed = Bed::new(&format!(
        "{REPOSITORY}; mkdir -p out .claude/workflows .claude/worktrees; touch out/built out/kept new
         git add -f out/kept; git commit -qm second; git branch side; echo dirty > src/a; rm b
         echo .claude >> .git/info/exclude; touch .claude/workflows/w.js .claude/notes .claude/worktrees/big"
    ));
    let scratch = Scratch::copy(&bed.git, &bed.place("src"), &bed.base).await.unwrap();
    let root = scratch.place().root.clone();
    assert_eq!(
        sh(&root, FILES),
        "./.claude/notes ./.claude/workflows/w.js ./.gitignore ./new ./out/kept ./src/a"
    );
    assert_eq!(
        sh(&root, "git status -sb -uno; git log --format=%s side"),
        "## main\n D b\n M src/a\nsecond\nfirst"
    );
    assert_eq!((&scratch.place().cwd, scratch.notice()), (&root.join("src"), None));
    drop(scratch);
    assert!(!root.exists());
}

#[tokio::test]
async fn nothing_done_in_a_copy_reaches_the_original() {
    let bed = Bed::new(&format!(
        "{REPOSITORY}; ln -s \"$PWD/b\" absolute; ln -s ../project/src/a around; ln -s .. up"
    ));
    let state =
        "cat b src/a; git for-each-ref; git count-objects; git worktree list; cat .git/config";
    let before = sh(&bed.root, state);
    let scratch = Scratch::copy(&bed.git, &bed.place(""), &bed.base).await.unwrap();
    let work = "echo 1 > absolute; echo 2 > around; git commit -qam work; git branch more; test ! -e up; git remote; cat b src/a";
    assert_eq!(sh(&scratch.place().root, work), "1\n2");
    assert_eq!(sh(&bed.root, state), before);
}

#[tokio::test]
async fn any_folder_can_be_copied_even_into_itself() {
    let files = "mkdir -p out ../shared/agents; touch a out/built ../shared/agents/x.md; echo out > .gitignore
                 mkfifo pipe; ln -s ../shared .claude";
    for start in ["true", "git init -q", "mkdir .git"] {
        let bed = Bed::new(&format!("{start}; {files}"));
        let scratch = Scratch::copy(&bed.git, &bed.place(""), &bed.root).await.unwrap();
        assert_eq!(
            sh(&scratch.place().root, FILES),
            "./.claude/agents/x.md ./.gitignore ./a",
            "{start}"
        );
        assert_eq!(scratch.place().root.join(".git").exists(), start == "git init -q");
    }
}

#[tokio::test]
async fn git_reads_a_copy_through_the_project_s_filters() {
    let bed = Bed::new(&format!(
        "{REPOSITORY}; git-crypt init >/dev/null; echo 'b filter=git-crypt' > .gitattributes
         echo plain > b; git add -A; git commit -qm encrypted"
    ));
    let scratch = Scratch::copy(&bed.git, &bed.place(""), &bed.base).await.unwrap();
    assert_eq!(sh(&scratch.place().root, "git status -s; rm b; git checkout -q b; cat b"), "plain");
}
