//! Which step changed what, and what comes back.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use muleteer_core::{
    AttemptEvent, Edit, Event, Flow, Host, Patch, Record, Reply, StepId, StepSpec,
};
use muleteer_workspace::snapshots::{
    Censor, History, Restore, Restored, Snapshots, Store, Tracker, Trees,
};

use crate::{Bed, REPOSITORY, sh};

const SECRET: &[u8] = b"hunter2";

/// Withholds files called `private`, and knows a secret when it sees it.
struct Shy;

/// A run in a bed, with its journal in memory.
pub(crate) struct Run {
    pub(crate) bed: Bed,
    pub(crate) snapshots: Snapshots,
    trees: Arc<Trees>,
    events: Arc<Mutex<Vec<Event>>>,
}

struct StepHost(StepId, Arc<Mutex<Vec<Event>>>);

impl Censor for Shy {
    fn withholds(&self, path: &Path) -> bool {
        path.ends_with("private")
    }

    fn find(&self, content: &[u8]) -> Vec<Range<usize>> {
        let found = content.windows(SECRET.len()).enumerate().filter(|(_, part)| *part == SECRET);
        found.map(|(at, _)| at..at + SECRET.len()).collect()
    }

    fn keys(&self) -> Vec<&str> {
        Vec::new()
    }
}

#[async_trait]
impl Host for StepHost {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        // Through JSON, as in the journal.
        let event =
            serde_json::to_string(&Event::Progress { step: self.0.clone(), event }).unwrap();
        self.1.lock().unwrap().push(serde_json::from_str(&event).unwrap());
        Flow::Continue
    }

    async fn spawn(&self, _: StepSpec) -> Reply {
        unreachable!()
    }

    async fn cancelled(&self) {
        std::future::pending().await
    }
}

impl Run {
    pub(crate) fn new(script: &str) -> Self {
        let bed = Bed::new(script);
        let snapshots = Snapshots {
            store: Store::new(bed.base.join("store")),
            project: bed.root.clone(),
            git: bed.git.clone(),
            censor: Arc::new(Shy),
            overlook: Arc::new(|_| false),
        };
        let trees = Trees::new(snapshots.clone(), "run".into(), &History::new(&bed.root));
        Self { bed, snapshots, trees, events: Arc::default() }
    }

    pub(crate) fn step(&self, name: &str) -> Tracker {
        self.step_in(&self.bed.root, name, &[])
    }

    fn step_in(&self, root: &Path, name: &str, declared: &[&str]) -> Tracker {
        let (step, declared) = (StepId(name.into()), declared.iter().map(|it| root.join(it)));
        let host = Arc::new(StepHost(step.clone(), self.events.clone()));
        self.trees.track(root, &step, declared.collect(), host)
    }

    pub(crate) fn user(&self, script: &str) -> String {
        sh(&self.bed.root, script)
    }

    pub(crate) async fn command(&self, step: &Tracker, script: &str) {
        let call = step.begin_command(script).await.unwrap();
        self.user(script);
        step.end(call).await.unwrap();
    }

    pub(crate) async fn write(&self, step: &Tracker, name: &str, text: &str) {
        let path = self.bed.root.join(name);
        let call = step.begin_writing(std::slice::from_ref(&path)).await.unwrap();
        muleteer_workspace::replace(&path, text.as_bytes()).unwrap();
        step.end(call).await.unwrap();
    }

    /// Begins a new pass, as after a kill.
    pub(crate) async fn resume(&mut self) {
        let recovered = self.history().recover(&self.snapshots, "run").await.unwrap();
        self.events.lock().unwrap().extend(recovered);
        self.trees = Trees::new(self.snapshots.clone(), "run".into(), &self.history());
    }

    fn history(&self) -> History {
        let mut history = History::new(&self.bed.root);
        for event in self.events.lock().unwrap().iter().cloned() {
            history.apply(&Record { at: jiff::Timestamp::now(), event });
        }
        history
    }

    pub(crate) fn edits(&self) -> Vec<Edit> {
        self.snapshots.store.net(self.history().entries().iter().map(|entry| &entry.edit))
    }

    pub(crate) async fn undo(&self) -> Restored {
        self.make(self.edits().into_iter().map(Edit::reversed).collect()).await
    }

    pub(crate) async fn make(&self, edits: Vec<Edit>) -> Restored {
        let plan = [Restore::plan(&self.snapshots, &self.bed.root, &edits, &[]).await.unwrap()];
        if plan[0].outcome.conflicts.is_empty() {
            Restore::carry_out(&plan, &self.bed.root).unwrap();
        }
        plan[0].outcome.clone()
    }

    /// Every file outside `.git`, with its mode and its content.
    pub(crate) fn fingerprint(&self) -> String {
        self.user(
            "find . -name .git -prune -o ! -type d -exec sh -c \
             'for f; do echo \"$(ls -ld \"$f\" | cut -c1-10) $(readlink \"$f\" || cksum < \"$f\") $f\"; done' sh {} + \
             | LC_ALL=C sort | cat -v",
        )
    }
}

/// The lines that each patch adds and removes, or why it has none.
async fn patches(tracker: &Tracker) -> Vec<String> {
    let patches = tracker.finish().await.unwrap().patches.into_iter();
    let describe = |(path, patch)| match patch {
        Patch::Text { hunks, .. } => {
            let lines: Vec<_> = hunks.lines().filter(|line| line.starts_with(['+', '-'])).collect();
            format!("{path}: {}", lines.join(" "))
        }
        other => format!("{path}: {other:?}"),
    };
    patches.map(describe).collect()
}

async fn changes(tracker: &Tracker) -> Vec<String> {
    let changes = tracker.finish().await.unwrap().files.into_iter();
    let doubt = |approximate| if approximate { "?" } else { "" };
    changes.map(|it| format!("{:?} {}{}", it.kind, it.path, doubt(it.approximate))).collect()
}

fn paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(Into::into).collect()
}

#[tokio::test]
async fn a_command_s_changes_are_found_with_or_without_git() {
    for after in ["true", "rm -rf .git"] {
        let run = Run::new(&format!("{REPOSITORY}; touch untouched; {after}"));
        let step = run.step("a");
        run.command(&step, "echo more >> src/a; rm b; mkdir out; touch .new out/built untouched")
            .await;
        assert_eq!(changes(&step).await, ["Added .new?", "Removed b?", "Modified src/a?"]);
    }
}

#[tokio::test]
async fn a_step_that_only_reads_stores_nothing() {
    let run = Run::new(REPOSITORY);
    assert_eq!(changes(&run.step("a")).await, [""; 0]);
    assert!(!run.snapshots.store.folder().exists());
}

#[tokio::test]
async fn what_the_user_changes_between_calls_is_no_step_s() {
    let run = Run::new(REPOSITORY);
    let step = run.step("a");
    for name in ["new", "new", "b"] {
        run.write(&step, name, "written").await;
    }
    run.user("touch by-hand");
    run.command(&step, "touch made").await;
    run.user("echo mine >> src/a");
    assert_eq!(changes(&step).await, ["Modified b", "Added made?", "Added new"]);
}

#[tokio::test]
async fn tools_and_commands_add_up_to_the_net_change() {
    let run = Run::new(&format!("{REPOSITORY}; mkdir out; echo old > out/declared"));
    let step = run.step_in(&run.bed.root, "a", &["out/declared"]);
    for name in ["fleeting", "grown", "out/report"] {
        run.write(&step, name, "written").await;
    }
    run.command(&step, "rm fleeting b; echo more >> grown; touch made; echo new > out/declared")
        .await;
    run.write(&step, "b", "written").await;
    run.write(&step, "made", "written").await;
    let expected = [
        "Modified b?",
        "Added grown?",
        "Added made?",
        "Modified out/declared?",
        "Added out/report",
    ];
    assert_eq!(changes(&step).await, expected);
}

#[tokio::test]
async fn in_a_worktree_only_commands_that_overlap_are_approximate() {
    let run = Run::new("mkdir ../tree");
    let root = run.bed.base.join("tree");
    let [a, b] = ["a", "b"].map(|name| run.step_in(&root, name, &[]));
    run.command(&a, "touch ../tree/alone").await;
    let call = a.begin_command("touch named; make").await.unwrap();
    run.user("touch ../tree/named ../tree/either");
    let path = root.join("exact");
    let write = b.begin_writing(std::slice::from_ref(&path)).await.unwrap();
    std::fs::write(path, "").unwrap();
    b.end(write).await.unwrap();
    let other = b.begin_command("make").await.unwrap();
    run.user("echo > ../tree/named; touch ../tree/both");
    a.end(call).await.unwrap();
    b.end(other).await.unwrap();
    assert_eq!(changes(&a).await, ["Added alone", "Added both?", "Added either", "Added named?"]);
    assert_eq!(changes(&b).await, ["Added both?", "Added exact"]);
}

#[tokio::test]
async fn a_diff_starts_from_what_the_attempt_found_with_or_without_git() {
    for (after, commit) in [("true", "git commit -qam later"), ("rm -rf .git", "true")] {
        let run = Run::new(&format!(
            "{REPOSITORY}; for f in clean dirty gone mixed; do echo old > $f; done
             echo 'crlf eol=crlf' > .gitattributes; printf 'same\\r\\nold\\r\\n' > crlf
             touch -t 202001010000 clean gone crlf; git add -A 2>/dev/null; git commit -qm more
             echo mine > dirty; echo mine > untracked; {after}"
        ));
        let step = run.step("a");
        run.write(&step, "early", "tool\n").await;
        let script = format!(
            "for f in clean dirty untracked mixed private; do echo new > $f; done; rm gone
             echo my hunter2 >> early; printf 'same\\r\\nnew\\r\\n' > crlf; printf 'a\\0' > image
             head -c 1100000 /dev/zero > huge; ln -s private link; {commit} 2>/dev/null"
        );
        run.command(&step, &script).await;
        run.write(&step, "mixed", "tool\n").await;
        let expected = [
            "clean: -old +new",
            "crlf: -old +new",
            "dirty: -mine +new",
            "early: +tool +my [redacted]",
            "gone: -old",
            "huge: TooLarge",
            "image: Binary",
            "link: +private",
            "mixed: -old +tool",
            "private: Private",
            "untracked: -mine +new",
        ];
        assert_eq!(patches(&step).await, expected);
    }
}

#[tokio::test]
async fn a_file_tool_s_diff_leaves_out_what_somebody_else_wrote() {
    let run = Run::new("printf 'old\\n1\\n2\\n' > shared");
    let step = run.step("a");
    run.write(&step, "shared", "draft\n1\n2\n").await;
    run.write(&step, "shared", "one\n1\n2\n").await;
    run.user("echo theirs >> shared");
    run.write(&step, "shared", "one\n1\n2\ntheirs\ntwo\n").await;
    run.user("echo theirs >> shared");
    assert_eq!(patches(&step).await, ["shared: -old +one +two"]);
}

#[tokio::test]
async fn diffs_are_bounded_and_every_file_is_still_named() {
    let run = Run::new("true");
    let step = run.step("a");
    run.command(&step, "for n in $(seq 210); do printf '%2000s' $n > made-$n; done").await;
    run.write(&step, "written", &"a line\n".repeat(10_000)).await;
    let changes = step.finish().await.unwrap();
    assert_eq!((changes.files.len(), changes.patches.len()), (211, 200));
    let kept = |patch: &Patch| if let Patch::Text { hunks, .. } = patch { hunks.len() } else { 0 };
    assert!(changes.patches.values().map(kept).sum::<usize>() <= 256 << 10);
    let written = &changes.patches["written"];
    assert!(matches!(written, Patch::Text { added: 10_000, cut: true, .. }));
    assert!((32_000..=32 << 10).contains(&kept(written)));
}

const ODD_FILES: &str = r#"mkdir -p dir/deep swap; echo x > dir/deep/x; echo y > swap/y; echo f > flat
    echo run > tool; chmod 750 tool; echo own > own; chmod 600 own; ln -s b link; : > empty
    printf 'caf\351\r\n' > latin; printf 'a\0b' > image; echo n > "$(printf 'new\nline \377')""#;

const UPHEAVAL: &str = r#"rm -rf dir swap flat own link empty new*; echo file > swap; mkdir flat
    echo in > flat/in; ln -s src dir; chmod 640 tool; printf 'th\351\r\n' > latin; printf 'c\0' > image
    echo target > link; mv b moved"#;

#[tokio::test]
async fn undo_and_redo_restore_every_kind_of_file_and_leave_git_alone() {
    let run = Run::new(&format!("{REPOSITORY}; {ODD_FILES}"));
    let git = || run.user("find .git -type f -exec cksum {} + | sort; find .git -newer tool");
    let (before, repository) = (run.fingerprint(), git());
    run.command(&run.step("a"), UPHEAVAL).await;
    let after = run.fingerprint();

    assert_eq!(run.undo().await.conflicts, paths(&[]));
    assert_eq!(run.fingerprint(), before);
    run.make(run.edits()).await;
    assert_eq!((run.fingerprint(), git()), (after, repository));
}

#[tokio::test]
async fn git_takes_the_patch_as_bytes_and_as_text() {
    let run = Run::new(&format!("{REPOSITORY}; {ODD_FILES}; chmod 755 tool; chmod 644 own"));
    let before = run.fingerprint();
    run.command(&run.step("a"), &UPHEAVAL.replace("640", "644").replace("ln -s src dir;", ""))
        .await;
    let after = run.fingerprint();
    let text = run.snapshots.text_patch(&run.edits()).await.unwrap();
    for patch in [run.snapshots.diff(&run.edits()).await.unwrap().patch, text.into_bytes()] {
        std::fs::write(run.bed.base.join("patch"), patch).unwrap();
        run.undo().await;
        assert_eq!(run.fingerprint(), before);
        run.user("umask 022; git apply ../patch");
        assert_eq!(run.fingerprint(), after);
    }
}

#[tokio::test]
async fn undo_keeps_later_changes_and_changes_nothing_on_a_conflict() {
    let run = Run::new("seq 9 > a; seq 9 > b; echo c > c");
    run.command(&run.step("a"), "seq 2 9 > a; seq 2 9 > b; rm c").await;
    run.user("echo mine >> a; seq 9 | sed s/1/mine/ > b; mkdir c; touch c/mine");
    let before = run.fingerprint();
    assert_eq!(run.undo().await.conflicts, paths(&["b", "c"]));
    assert_eq!(run.fingerprint(), before);

    run.user("seq 2 9 > b; rm -r c");
    assert_eq!(run.undo().await.edits.len(), 3);
    assert_eq!(run.user("echo $(cat a c)"), "1 2 3 4 5 6 7 8 9 mine c");
}

#[tokio::test]
async fn a_file_that_ceases_to_be_ignored_is_not_the_step_s() {
    let run = Run::new(&format!("{REPOSITORY}; mkdir out; echo mine > out/data; sleep 0.05"));
    let step = run.step("a");
    run.command(&step, "rm .gitignore; mv b renamed; touch out/new").await;
    assert_eq!(
        changes(&step).await,
        ["Removed .gitignore?", "Removed b?", "Added out/new?", "Added renamed?"]
    );
}

#[tokio::test]
async fn secrets_are_never_stored_and_come_back_if_they_can_be_found() {
    let run = Run::new(&format!(
        "{REPOSITORY}; echo a hunter2 > committed; git add .; git commit -qm more
         echo hunter2 > private; printf 'b hunter2\\nold\\n' > edited; echo c hunter2 > deleted"
    ));
    run.command(
        &run.step("a"),
        "rm committed private deleted; printf 'b hunter2\\nnew\\n' > edited",
    )
    .await;
    let objects = "cp -r ../store ../all; cp -r ../all/redacted/* ../all/objects
                   git --git-dir ../all cat-file --batch-all-objects --batch | tr -d '\\0' | LC_ALL=C tr -c '[:print:]' ' '";
    let stored = run.user(objects);
    assert!(stored.contains("old") && !stored.contains("hunter2"), "{stored}");

    let undone = run.undo().await;
    assert_eq!((undone.left_out, undone.redacted), (paths(&["private"]), paths(&["deleted"])));
    assert_eq!(
        run.user("echo $(cat committed edited deleted)"),
        "a hunter2 b hunter2 old c [redacted]"
    );
}

#[tokio::test]
async fn a_file_over_the_limit_is_named_and_never_removed() {
    let run = Run::new("true");
    let step = run.step("a");
    run.command(&step, "dd if=/dev/zero of=video bs=1 count=1 seek=40000000 2>/dev/null").await;
    let events = format!("{:?}", run.events.lock().unwrap());
    assert!(
        events.contains("too large for a snapshot") && events.contains("restore: video"),
        "{events}"
    );
    assert_eq!(run.undo().await.left_out, paths(&["video"]));
    assert!(run.bed.root.join("video").exists());
}

#[tokio::test]
async fn a_large_tree_stores_committed_files_only_once_they_change() {
    let run = Run::new(
        "git init -q; mkdir many; for n in $(seq 2100); do echo $n > many/$n; done
         git add .; git commit -qm first; echo mine > many/7",
    );
    run.command(&run.step("a"), "rm many/7 many/8").await;
    let objects: usize = run.user("find ../store/objects -type f | wc -l").trim().parse().unwrap();
    assert!(objects < 10, "{objects}");
    run.user("rm -rf .git");
    run.undo().await;
    assert_eq!(run.user("echo $(cat many/7 many/8)"), "mine 8");
}

#[tokio::test]
async fn after_a_kill_only_what_changed_before_it_is_the_step_s() {
    let mut run = Run::new("echo mine > a; echo mine > b");
    let step = run.step("a");
    let _call = step.begin_command("").await.unwrap();
    run.user("echo slip > a; touch ../store/exits/run; sleep 0.05; echo later > b; touch c");
    run.resume().await;
    run.undo().await;
    assert_eq!(run.user("echo $(ls) $(cat a b)"), "a b c mine later");
}

#[tokio::test]
async fn work_is_the_run_s_own_only_if_nobody_else_s_is_in_the_file() {
    let mut run =
        Run::new(&format!("{REPOSITORY}; touch c; git add c; git commit -qm c; echo mine >> b"));
    run.command(&run.step("a"), "for f in b c src/a new; do echo step >> $f; done").await;
    run.user("echo mine >> c; touch theirs");
    run.resume().await;
    let (step, mut own) = (run.step("b"), Vec::new());
    for name in ["b", "c", "new", "src/a", "theirs"] {
        own.extend(step.is_own_work(&run.bed.root.join(name)).await.then_some(name));
    }
    assert_eq!(own, ["new", "src/a"]);
}

#[tokio::test]
async fn a_sweep_keeps_what_a_run_needs_and_waits_for_one_that_is_live() {
    let mut run = Run::new("echo mine > a");
    run.command(&run.step("a"), "echo new > a").await;
    let store = Store::new(run.snapshots.store.folder().to_owned());
    store.sweep(|| unreachable!()).unwrap();

    run.snapshots.store = store.clone();
    run.resume().await;
    let mut needed = HashSet::new();
    run.history().reach(&store, &mut needed);
    run.user("mkdir -p ../store/objects/00; touch ../store/objects/00/stray");
    // A child of another test may hold the lock for a moment.
    while run.bed.base.join("store/objects/00/stray").exists() {
        store.sweep(|| Ok(Some(needed.clone()))).unwrap();
    }
    run.undo().await;
    assert_eq!(run.user("cat a"), "mine");
}

#[tokio::test]
async fn work_stays_the_run_s_own_once_it_has_committed_some() {
    let run = Run::new(&format!("{REPOSITORY}; echo mine >> b"));
    let step = run.step("a");
    run.command(&step, "echo step | tee -a b >> src/a; git commit -qam step").await;
    run.command(&step, "echo more | tee -a b >> src/a").await;
    assert!(step.is_own_work(&run.bed.root.join("src/a")).await);
    assert!(!step.is_own_work(&run.bed.root.join("b")).await);
}

#[tokio::test]
async fn a_file_that_was_moved_before_a_kill_moves_back() {
    let mut run = Run::new("echo mine > a; sleep 0.05");
    let step = run.step("a");
    let _call = step.begin_command("").await.unwrap();
    run.user("mv a moved");
    run.resume().await;
    run.undo().await;
    assert_eq!(run.user("ls"), "a");
}

#[tokio::test]
async fn a_file_comes_back_in_place_of_empty_folders() {
    let run = Run::new("echo mine > a");
    run.command(&run.step("a"), "rm a; mkdir -p a/empty/too; touch a/new").await;
    run.undo().await;
    assert_eq!(run.user("cat a"), "mine");
}

#[tokio::test]
async fn a_submodule_s_tracked_file_is_covered_in_spite_of_an_ignore_rule() {
    let run = Run::new(&format!(
        "{REPOSITORY}; git init -q sub; cd sub; echo '*.o' > .gitignore; touch kept.o
         git add -f .; git commit -qm first; echo mine > kept.o; cd ..; git submodule -q add ./sub sub"
    ));
    run.command(&run.step("a"), "echo slip > sub/kept.o").await;
    run.undo().await;
    assert_eq!(run.user("cat sub/kept.o"), "mine");
}

#[tokio::test]
async fn an_object_that_a_loss_of_power_left_empty_is_stored_again() {
    let mut run = Run::new("echo mine > a");
    run.command(&run.step("a"), "true").await;
    run.user("for object in ../store/objects/*/*; do : > $object; done");
    run.resume().await;
    run.command(&run.step("a"), "rm a").await;
    run.undo().await;
    assert_eq!(run.user("cat a"), "mine");
}

#[tokio::test]
async fn a_secret_near_a_change_leaves_a_patch_that_git_takes_or_is_remarked() {
    let run = Run::new("(echo hunter2; seq 2) > a");
    run.command(&run.step("a"), "echo 3 >> a").await;
    let diff = run.snapshots.diff(&run.edits()).await.unwrap();
    assert!(!diff.is_redacted);
    std::fs::write(run.bed.base.join("patch"), diff.patch).unwrap();
    assert_eq!(run.user("git apply -R ../patch; echo $(cat a)"), "hunter2 1 2");

    run.command(&run.step("a"), "rm a").await;
    assert!(run.snapshots.diff(&run.edits()).await.unwrap().is_redacted);
}

#[tokio::test]
async fn a_private_folder_comes_back_private() {
    let run = Run::new(
        "mkdir -p a/b/c; echo mine > a/b/c/file; chmod 700 a; chmod 755 a/b; chmod 750 a/b/c",
    );
    let step = run.step("a");
    run.write(&step, "a/b/c/file", "step").await;
    run.command(&step, "rm -r a").await;
    run.undo().await;
    assert_eq!(
        run.user("ls -ld a a/b/c | cut -c1-10; cat a/b/c/file"),
        "drwx------\ndrwxr-x---\nmine"
    );
}
