//! A run's changed files, its diff, and undoing and applying it.

use super::steady_journal;
use super::tmux::Tmux;
use crate::bed::Bed;
use crate::changes::{agent, bash, dirty, fingerprint, write};

#[test]
fn a_slip_is_shown_undone_and_redone() {
    let bed = dirty();
    bed.write("../tmp/slip.sh", "rm notes/untracked.txt");
    let before = fingerprint(&bed);
    let prompt = write("new.txt", "\u{1b}[2Jnew\n") + &bash("sh ../tmp/slip.sh");
    bed.cli(&["task", &prompt, "--json"]).json(0);
    let after = fingerprint(&bed);

    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("r1").press("Enter").sees("2 files changed (1 approximate)");
    ui.sees("warning: commands changed or removed uncommitted work");
    ui.press("h").sees("+\\x1B[2Jnew").sees("notes/untracked.txt  +0 -1  (approximate)");
    assert!(ui.run(&["capture-pane", "-pe"]).contains("m+\\x1B[2Jnew"), "it is coloured");
    ui.press("G").sees("-notes").press("h").sees("approximate · held your work");

    ui.press("u").sees("Its diff has 2 files").press("Enter n").loses("Undo r1?");
    assert_eq!(fingerprint(&bed), after);
    ui.press("u y").sees("Undid r1: 2 files changed.").sees("every change has been undone");
    assert_eq!(fingerprint(&bed), before);
    ui.sees("✓ ok").press("U y").sees("Redid r1: 2 files changed.").sees("held your work");
    assert_eq!(fingerprint(&bed), after);

    bed.write("new.txt", "mine\n");
    let edited = fingerprint(&bed);
    ui.sees("✓ ok").press("u").sees("Its diff has").press("y").sees("Nothing was changed");
    ui.sees("conflict new.txt");
    assert_eq!(fingerprint(&bed), edited);
}

#[test]
fn a_step_s_worktree_is_applied_alone_and_then_the_rest() {
    let bed = dirty();
    let [a, b] = ["a", "b"]
        .map(|it| agent(it, &write(&format!("{it}.txt"), "new\n"), "isolation: 'worktree'"));
    bed.run(&format!("await {a}; await {b}"), &[]).json(0);

    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("r1").press("Enter").sees("2 files to apply").press("j Enter h h").sees("b.txt  +1 -0");
    ui.press("a").sees("Apply step b of r1?").press("y").sees("Applied step b of r1: 1 file");
    assert!(bed.read("b.txt") == "new\n" && !bed.path("a.txt").exists());
    ui.press("Escape").sees("1 file changed · 1 file to apply").sees("a apply");
    ui.press("a y").sees("Applied r1: 1 file changed.");
    assert_eq!(bed.read("a.txt"), "new\n");
}

#[test]
fn a_run_without_snapshots_says_so_and_still_shows_each_step_s_diff() {
    let bed = Bed::new();
    bed.cli(&["task", &write("a.txt", "new\n"), "--json"]).json(0);
    steady_journal(&bed);
    std::fs::remove_dir_all(bed.path("../home/.local/share/muleteer/snapshots")).unwrap();
    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("r1").press("Enter h").sees("error: run r1 has no snapshots");
    ui.press("l Enter h h").sees("+new");
}
