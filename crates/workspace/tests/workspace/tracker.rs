use muleteer_workspace::{Tracker, Trees};

use crate::{Bed, REPOSITORY, sh};

async fn changes(tracker: &Tracker) -> Vec<String> {
    let changes = tracker.finish().await.into_iter();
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
    let path = bed.root.join(name);
    tracker.wrote(&path, path.exists());
    std::fs::write(path, "written").unwrap();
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
    earlier.finish().await;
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
