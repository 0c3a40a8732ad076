use std::path::Path;

use muleteer_core::Patch;
use muleteer_workspace::{Censor, Content, Tracker, Trees};

use crate::{Bed, REPOSITORY, sh};

struct Shy;

impl Censor for Shy {
    fn withholds(&self, path: &Path) -> bool {
        path.ends_with("private")
    }

    fn redact(&self, text: String) -> String {
        text.replace("password", "***")
    }
}

/// The lines that each patch adds and removes, or why it has none.
async fn patches(tracker: &Tracker) -> Vec<String> {
    let patches = tracker.finish(Shy).await.patches.into_iter();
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
    let changes = tracker.finish(Shy).await.files.into_iter();
    changes
        .map(|change| {
            format!(
                "{:?} {}{}",
                change.kind,
                change.path,
                if change.approximate { "?" } else { "" }
            )
        })
        .collect()
}

fn write(bed: &Bed, tracker: &Tracker, name: &str) {
    save(bed, tracker, name, "written");
}

fn save(bed: &Bed, tracker: &Tracker, name: &str, text: &str) {
    let path = bed.root.join(name);
    tracker.wrote(&path, Content::at(&path), text.as_bytes());
    std::fs::write(path, text).unwrap();
}

#[tokio::test]
async fn a_command_s_changes_are_found_with_or_without_git() {
    for after in ["true", "rm -rf .git"] {
        let bed = Bed::new(&format!("{REPOSITORY}; touch untouched; {after}"));
        let tracker = Trees::new(bed.git.clone()).track(&bed.root);
        tracker.before_command().await;
        sh(&bed.root, "echo more >> src/a; rm b; mkdir out; touch .new out/built");
        assert_eq!(changes(&tracker).await, ["Added .new", "Removed b", "Modified src/a"]);
    }
}

#[tokio::test]
async fn without_a_command_only_the_file_tools_count() {
    let bed = Bed::new(REPOSITORY);
    let tracker = Trees::new(bed.git.clone()).track(&bed.root);
    for name in ["new", "new", "b"] {
        write(&bed, &tracker, name);
    }
    sh(&bed.root, "touch by-hand");
    assert_eq!(changes(&tracker).await, ["Modified b", "Added new"]);
}

#[tokio::test]
async fn tools_and_commands_add_up_to_the_net_change() {
    let bed = Bed::new(&format!("{REPOSITORY}; mkdir out"));
    let tracker = Trees::new(bed.git.clone()).track(&bed.root);
    for name in ["fleeting", "grown", "out/report"] {
        write(&bed, &tracker, name);
    }
    tracker.before_command().await;
    sh(&bed.root, "rm fleeting b; echo more >> grown; touch made");
    write(&bed, &tracker, "b");
    write(&bed, &tracker, "made");
    assert_eq!(
        changes(&tracker).await,
        ["Modified b", "Added grown", "Added made", "Added out/report"]
    );
}

#[tokio::test]
async fn a_shared_tree_makes_a_command_s_changes_approximate() {
    let bed = Bed::new(REPOSITORY);
    let trees = Trees::new(bed.git.clone());
    let (earlier, _elsewhere) = (trees.track(&bed.root), trees.track(&bed.base));

    let tracker = trees.track(&bed.root);
    tracker.before_command().await;
    earlier.finish(Shy).await;
    sh(&bed.root, "touch one");
    write(&bed, &tracker, "exact");
    assert_eq!(changes(&tracker).await, ["Added exact", "Added one?"]);

    let tracker = trees.track(&bed.root);
    tracker.before_command().await;
    drop(trees.track(&bed.root));
    sh(&bed.root, "touch two");
    assert_eq!(changes(&tracker).await, ["Added two?"]);

    let tracker = trees.track(&bed.root);
    tracker.before_command().await;
    sh(&bed.root, "touch three");
    assert_eq!(changes(&tracker).await, ["Added three"]);
}

#[tokio::test]
async fn a_diff_starts_from_what_the_attempt_found_with_or_without_git() {
    for (after, commit) in [("true", "git commit -qam later"), ("rm -rf .git", "true")] {
        let bed = Bed::new(&format!(
            "{REPOSITORY}; for f in clean dirty gone mixed; do echo old > $f; done
             echo 'crlf eol=crlf' > .gitattributes; printf 'same\\r\\nold\\r\\n' > crlf
             touch -t 202001010000 clean gone crlf; git add -A 2>/dev/null; git commit -qm more
             echo mine > dirty; echo mine > untracked; {after}"
        ));
        let tracker = Trees::new(bed.git.clone()).track(&bed.root);
        save(&bed, &tracker, "early", "tool\n");
        tracker.before_command().await;
        sh(
            &bed.root,
            &format!(
                "for f in clean dirty untracked mixed private; do echo new > $f; done; rm gone
                 echo my password >> early; printf 'same\\r\\nnew\\r\\n' > crlf; printf 'a\\0' > image
                 head -c 2000000 /dev/zero > huge; ln -s private link; {commit} 2>/dev/null"
            ),
        );
        save(&bed, &tracker, "mixed", "tool\n");
        let expected = [
            "clean: -old +new",
            "crlf: -old +new",
            "dirty: -mine +new",
            "early: +tool +my ***",
            "gone: -old",
            "huge: TooLarge",
            "image: Binary",
            "link: +private",
            "mixed: -old +tool",
            "private: Private",
            "untracked: -mine +new",
        ];
        assert_eq!(patches(&tracker).await, expected);
    }
}

#[tokio::test]
async fn a_file_tool_s_diff_leaves_out_what_another_step_wrote() {
    let bed = Bed::new("echo old > shared");
    let tracker = Trees::new(bed.git.clone()).track(&bed.root);
    save(&bed, &tracker, "shared", "draft\n");
    save(&bed, &tracker, "shared", "one\n");
    sh(&bed.root, "echo theirs >> shared");
    save(&bed, &tracker, "shared", "one\ntheirs\ntwo\n");
    sh(&bed.root, "echo theirs >> shared");
    assert_eq!(patches(&tracker).await, ["shared: -old +one +two"]);
}

#[tokio::test]
async fn diffs_are_bounded_and_every_file_is_still_named() {
    let bed = Bed::new("true");
    let tracker = Trees::new(bed.git.clone()).track(&bed.root);
    tracker.before_command().await;
    for number in 0..210 {
        std::fs::write(bed.root.join(format!("made-{number}")), "é".repeat(1_000)).unwrap();
    }
    save(&bed, &tracker, "written", &"a line\n".repeat(10_000));
    let changes = tracker.finish(Shy).await;
    assert_eq!((changes.files.len(), changes.patches.len()), (211, 200));
    let kept = |patch: &Patch| if let Patch::Text { hunks, .. } = patch { hunks.len() } else { 0 };
    assert!(changes.patches.values().map(kept).sum::<usize>() <= 256 << 10);
    let written = &changes.patches["written"];
    assert!(matches!(written, Patch::Text { added: 10_000, cut: true, .. }));
    assert!((32_000..=32 << 10).contains(&kept(written)));
}
