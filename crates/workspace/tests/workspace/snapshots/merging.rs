//! Merging what another machine changed.

use muleteer_core::Secrets;
use muleteer_workspace::snapshots::{Merged, Purpose, Tree};
use muleteer_workspace::{Destination, SecretFilter};

use super::*;
use crate::REPOSITORY;

/// A project that was sent, and a copy of it in which `theirs` has run.
struct Exchange {
    run: Run,
    tree: Tree,
    base: String,
    theirs: String,
}

impl Exchange {
    async fn new(project: &str, theirs: &str) -> Self {
        let mut run = Run::new(project);
        let root = run.bed.root.clone();
        let secrets = Secrets::new(["sk-canary".into()].into());
        run.snapshots.filter = SecretFilter::new(&root, secrets, |_: &Path| false);
        let mut tree = Tree::new(&run.snapshots, &root, Purpose::Send(Destination::Worker));
        let base = tree.capture().await.unwrap().to_string();

        // Git makes their tree and packs everything, as a fetch may.
        let theirs = run.user(&format!(
            "mkdir ../copy; cd ../copy; export GIT_DIR=../store GIT_WORK_TREE=.
             git read-tree --reset -u {base}; {theirs}
             git add -Af; tree=$(git write-tree)
             git update-ref refs/base {base}; git update-ref refs/theirs $tree; git repack -qad; echo $tree"
        ));
        Self { run, tree, base, theirs }
    }

    async fn merge(&mut self) -> Merged {
        let edits = self.tree.incoming_edits(&self.base, &self.theirs).await.unwrap();
        self.tree.merge(edits, ".theirs", &self.run.bed.base.join("backups")).await.unwrap()
    }
}

fn changes(merged: &Merged) -> Vec<String> {
    merged.changes.iter().map(|it| format!("{:?} {}", it.kind, it.path)).collect()
}

#[tokio::test]
async fn both_sides_changes_are_kept_and_a_second_merge_changes_nothing() {
    let mut exchange = Exchange::new(
        "seq 9 > lines; mkdir old; touch old/file; echo a > swap",
        "seq 2 9 > lines; rm -r old swap; mkdir swap; printf 'a\\0' > swap/in; ln -s lines link",
    )
    .await;
    exchange.run.user("echo mine >> lines");

    let expected =
        ["Modified lines", "Added link", "Removed old/file", "Removed swap", "Added swap/in"];
    assert_eq!(changes(&exchange.merge().await), expected);
    assert_eq!(exchange.run.user("echo $(cat link; ls)"), "2 3 4 5 6 7 8 9 mine lines link swap");

    let merged = exchange.run.fingerprint();
    assert_eq!(exchange.merge().await.conflicts, paths(&[]));
    assert_eq!(exchange.run.fingerprint(), merged);
}

#[tokio::test]
async fn a_conflict_leaves_the_local_version_and_puts_theirs_beside_it() {
    let mut exchange = Exchange::new(
        "echo old > a; echo old > gone",
        "echo theirs > a; rm gone; mkdir dir; echo theirs > dir/in; echo theirs > file; touch fine",
    )
    .await;
    exchange.run.user("for f in a gone dir; do echo mine > $f; done; mkdir file; touch file/in");

    let merged = exchange.merge().await;
    assert_eq!(merged.conflicts, paths(&["a", "gone", "dir", "file"]));
    assert_eq!(changes(&merged), ["Added fine"]);
    let contents = exchange.run.user("echo $(cat a gone dir a.theirs dir.theirs/in file.theirs)");
    assert_eq!(contents, "mine mine mine theirs theirs theirs");
}

#[tokio::test]
async fn a_private_file_stays_private_whatever_happens_to_its_executable_bit() {
    let mut exchange = Exchange::new(
        "touch edited gains loses; chmod 600 edited gains; chmod 700 loses",
        "echo more > edited; chmod +x gains; chmod -x loses; touch new; chmod +x new",
    )
    .await;
    exchange.merge().await;
    let modes = exchange.run.user("test -x new; echo $(ls -l edited gains loses | cut -c1-10)");
    assert_eq!(modes, "-rw------- -rwx------ -rw-------");
}

#[tokio::test]
async fn an_ignored_file_that_was_never_sent_is_backed_up_before_it_is_replaced() {
    let mut exchange = Exchange::new(
        &format!("{REPOSITORY}; mkdir out; echo mine > out/a; echo same > out/b"),
        "mkdir out; echo theirs > out/a; echo same > out/b",
    )
    .await;
    assert_eq!(exchange.merge().await.displaced, paths(&["out/a"]));
    assert_eq!(exchange.run.user("cat out/a ../backups/out/*"), "theirs\nmine");
}

#[tokio::test]
async fn a_file_that_comes_to_hold_a_key_is_neither_sent_nor_overwritten() {
    let mut exchange = Exchange::new("echo A= > live.env", "echo A=step > live.env").await;
    assert_eq!(exchange.tree.paths().count(), 1);
    exchange.run.user("echo A=sk-canary > live.env");

    exchange.tree.capture().await.unwrap();
    assert_eq!(exchange.tree.paths().count(), 0);
    assert_eq!(exchange.merge().await.withheld, paths(&["live.env"]));
    assert_eq!(exchange.run.user("cat live.env"), "A=sk-canary");
}

#[tokio::test]
async fn a_path_that_leaves_the_tree_or_enters_its_repository_is_dropped() {
    let mut exchange = Exchange::new("touch a", "true").await;
    exchange.theirs = exchange.run.user(&format!(
        "printf '040000 tree {}\\t%s\\n' .. .GIT fine | git --git-dir ../store mktree",
        exchange.base
    ));
    assert_eq!(changes(&exchange.merge().await), ["Removed a", "Added fine/a"]);
}
