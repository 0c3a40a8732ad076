//! Diagnostics and backups.

use super::SETTINGS_FILE;
use super::tmux::Tmux;
use crate::bed::Bed;

#[test]
fn diagnostics_say_what_to_mend() {
    let bed = Bed::new();
    let ui = Tmux::with(&bed, &["ACME_KEY="], &["ui", "system"]);
    ui.sees("✗ credentials").sees("hint: set ACME_KEY");
    // What follows depends on the machine's sandbox.
    ui.resize(80, 12).shows("diagnostics", "more ↓");
}

#[test]
fn a_backup_brings_back_settings_and_pruned_runs() {
    let bed = Bed::new();
    bed.cli(&["task", "anything", "--json"]).json(0);
    let before = bed.read(SETTINGS_FILE);
    let ui = Tmux::open(&bed, &["ui", "system"]);
    ui.press("l")
        .sees("No backup yet")
        .press("n")
        .sees("Made ")
        .press("g")
        .shows("backups", "r restore");

    bed.settings("[limits]\nretries = 9\n");
    ui.press("p C-u 0 Enter").sees("Remove 1 run for good?").press("y").sees("Removed 1 run.");
    ui.press("1").sees("No runs yet").press("8 l").sees("r restore");
    ui.press("r").sees("all of it").press("Enter").sees("y yes");
    assert_ne!(bed.read(SETTINGS_FILE), before);
    ui.press("y").sees("Restored.").press("1").sees("› r1");
    assert_eq!(bed.read(SETTINGS_FILE), before);
}
