//! Statistics and recommendations.

use muleteer_sim::Reply;

use super::tmux::Tmux;
use super::{SETTINGS_FILE, steady_journal};
use crate::bed::Bed;

const GROUP: &str = "[groups.g]\nroutes = [{ model = 'acme/small' }, { model = 'acme/chat' }]\n";
const STEPS: &str = "await parallel([1, 2, 3, 4, 5, 6].map(n => () => agent(`step ${n}`)))";

#[test]
fn figures_are_shown_and_a_proposal_is_applied() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "small" if !request.prompt().ends_with('1') => Reply::bad_request(),
        _ => Reply::text("done").usage(10, 100),
    });
    let ui = Tmux::open(bed.settings(GROUP), &["ui", "stats"]);
    ui.sees("No real step").press("l").sees("nothing is proposed").press("6");
    for _ in 0..5 {
        bed.run(STEPS, &["--group", "g"]).json(0);
    }
    steady_journal(&bed);
    ui.press("7").shows("statistics", "5 runs");
    ui.press("b /").type_in("group").press("Enter Enter").sees("By group, 7d");
    ui.press("p G Enter").type_in("soon").press("Enter").sees("is not an age");
    ui.press("C-u").type_in("2020-01-01 to 2020-01-31").press("Enter").sees("No real step");

    ui.press("l").shows("recommendations", "open");
    ui.press("Enter").shows("proposal", "99% intervals").press("i").sees("ignored");
    let before = bed.read(SETTINGS_FILE);
    ui.press("a").sees("Change the settings?");
    assert_eq!(bed.read(SETTINGS_FILE), before);
    ui.press("y").sees("Applied in");
    let group = bed.cli(&["groups", "show", "g", "--json"]).json(0);
    assert_eq!(group["routes"][0]["model"], "acme/chat");
}
