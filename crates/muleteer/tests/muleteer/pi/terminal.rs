//! pi in a terminal.

use super::{install, pi};
use crate::bed::Bed;
use crate::changes::write;
use crate::mcp::GROUPS;
use crate::ui::tmux::Tmux;

#[test]
fn it_completes_groups_and_lends_its_terminal_to_the_control_center() {
    let bed = Bed::new();
    install(bed.settings(GROUPS));
    bed.write("../home/.pi/agent/settings.json", r#"{"compaction": {"keepRecentTokens": 1}}"#);
    let pi = pi(&bed);
    let variables = pi
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let words = [pi.get_program()].into_iter().chain(pi.get_args());
    let command: Vec<_> = variables.chain(words.map(|word| word.display().to_string())).collect();
    let tmux = Tmux::running(&bed, &command.iter().map(String::as_str).collect::<Vec<_>>());

    // Pasted, so that no list of commands opens and takes the Enter.
    let enter = |text| tmux.type_in(&format!("\x1b[200~{text}\x1b[201~")).press("Enter");
    // The list may show every group before it has caught up with the typing.
    let offered = |typed, text| tmux.type_in(typed).sees(text).loses("#cheap").sees(text);

    // pi lists its extensions once they have started.
    tmux.sees("[Extensions]");
    offered("use #L", "keyless/m • inherit (unavailable)").press("Tab").loses("keyless/m");
    tmux.type_in("!").sees("use #locked!\n").press("C-u");

    // pi's footer must show only once pi is back, or the keys that follow would go to Muleteer.
    enter("/model-groups").sees("unusable");
    tmux.press("n").type_in("fresh").press("Enter").sees("no routes yet");
    tmux.press("C-c").sees("parent • low");
    offered("#fr", "→ #fresh").press("Tab").loses("→ #fresh").press("C-u");

    enter("/orchestrator").sees("No runs yet");
    assert!(!tmux.run(&["capture-pane", "-pa"]).contains("parent • low"), "it is left behind");
    tmux.press("q").sees("parent • low");
    bed.cli(&["task", &write("a.txt", "a new line\n"), "--json"]).json(0);
    enter("/diff").sees("+a new line");
    enter("Hello").sees("Done.").loses("Working");

    bed.cli(&["groups", "create", "later", "--json"]).json(0);
    enter("/compact").sees("Compacted from");
    offered("#lat", "→ #later");
}
