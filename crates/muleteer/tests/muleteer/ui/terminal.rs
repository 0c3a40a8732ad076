//! Sizes, colour, text from outside, and every way out.

use muleteer_sim::Reply;
use rustix::process::{Signal, kill_process};

use super::tmux::Tmux;
use crate::bed::{Bed, eventually};

#[test]
fn without_a_terminal_it_says_so_and_changes_nothing() {
    let bed = Bed::new();
    insta::assert_snapshot!(bed.cli(&["ui", "groups"]), @r"
    error: `ui` needs a terminal; nothing was changed
    hint: in a script, use `muleteer status`, `groups`, `stats` and the others
    [exit 2]
    ");
    assert_eq!(bed.cli(&["ui", "--json"]).json(2)["error"]["kind"], "usage");
    assert!(!bed.path("../home/.local").exists());
}

#[test]
fn the_terminal_is_restored_after_any_signal() {
    for signal in [None, Some(Signal::TERM), Some(Signal::HUP), Some(Signal::QUIT)] {
        let bed = Bed::new();
        let ui = Tmux::open(&bed, &["ui"]);
        ui.sees("No runs yet");
        match signal {
            Some(signal) => kill_process(ui.pid(), signal).unwrap(),
            None => drop(ui.press("/ C-c")),
        }
        ui.ends_with(130);
    }
}

#[test]
fn it_ends_with_its_terminal_even_if_no_signal_comes() {
    let bed = Bed::new();
    Tmux::open(bed.write("../nohup", ""), &["ui"]).sees("No runs yet");
    let code = || std::fs::read_to_string(bed.path("../code")).ok().filter(|code| !code.is_empty());
    assert_eq!(eventually("it to end", code), "130\n");
}

#[test]
fn text_from_outside_stays_text_at_any_size_and_without_colour() {
    let hostile =
        "\u{1b}]2;owned\u{7}\u{1b}[2J\u{202e}evil\nمی‌خواهم שלום עולם\n漢字とかなの混じった長い文";
    let bed = Bed::with(move |_| Reply::text(hostile).usage(10, 10));
    let label = "'修正する\\x1b[31m' + '長'.repeat(60)";
    bed.run(&format!("await agent('go', {{ label: {label} }})"), &[]).json(0);
    super::steady_journal(&bed);
    let ui = Tmux::with(&bed, &["NO_COLOR=1"], &["ui"]);
    ui.sees("✓ ok").press("Enter").shows("wide-label", "修正する\\x1B[31m");
    ui.press("Enter").sees("\\x1B]2;owned\\x07\\x1B[2J\\u202Eevil").sees("שלום עולם");
    assert_ne!(ui.run(&["display", "-p", "#{pane_title}"]), "owned\n");
    let colour = regex::Regex::new(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]").unwrap();
    assert!(!colour.is_match(&ui.run(&["capture-pane", "-p", "-e"])));

    ui.resize(20, 5).sees("The window is too");
    for (columns, rows) in [(40, 10), (200, 50)] {
        ui.resize(columns, rows).until("a whole frame", |screen| {
            let foot = screen.lines().nth(rows - 2).unwrap_or_default();
            foot.ends_with('╯') && foot.chars().count() == columns
        });
        ui.press("? G").sees("quit; runs go on").press("q").loses("runs go on");
    }
    // Were it taken for keys, this would open a search and never quit.
    ui.run(&["set-buffer", "/pasted", ";", "paste-buffer", "-p"]);
    ui.press("q").ends_with(0);
}

#[test]
fn a_field_takes_wide_characters_and_a_paste_at_its_cursor() {
    let bed = Bed::new();
    let ui = Tmux::open(&bed, &["ui", "groups"]);
    ui.sees("not set").press("n").type_in("漢字").press("Left");
    ui.run(&["set-buffer", "a\nb", ";", "paste-buffer", "-p"]);
    ui.sees("> 漢a↵b字").press("End C-w").type_in("done").sees("> done ");
}
