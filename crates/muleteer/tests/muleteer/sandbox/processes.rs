//! How long a step's processes last, and what they can do to Muleteer.

use std::fs::File;

use rustix::process::Signal;

use super::*;
use crate::bed::eventually;

at_each_level!(
    background_processes_last_until_the_step_ends,
    nothing_survives_a_kill_of_muleteer,
    a_command_cannot_reach_muleteer,
    a_step_goes_on_after_a_command_kills_the_server,
);

/// Each stray holds a lock on a file, which shows from any namespace whether it lives.
const STRAYS: [&str; 3] = ["plain", "daemon", "bare"];

const START: &str = r#"
hold='open(my $f, ">", $ARGV[0]); flock($f, 2); print $f "held"; $f->flush; sleep 120'
perl -e "$hold" plain &
(setsid perl -e "$hold" daemon >/dev/null 2>&1 &)
(env -i "$(command -v setsid)" "$(command -v perl)" -e "fork and exit; $hold" bare >/dev/null 2>&1 &)
until [ -s plain ] && [ -s daemon ] && [ -s bare ]; do sleep 0.01; done"#;

fn living(bed: &Bed) -> usize {
    STRAYS.iter().filter(|name| File::open(bed.path(name)).unwrap().try_lock().is_err()).count()
}

fn background_processes_last_until_the_step_ends(level: Level) {
    let look = "for name in plain daemon bare; do flock -n $name true || echo alive; done";
    let bed = bed_running(&[START, look]);
    let told = told(&bed, &mut muleteer(&bed, level, ""));
    assert_eq!(told[1], "alive\n".repeat(3));
    assert_eq!(living(&bed), 0);
}

fn nothing_survives_a_kill_of_muleteer(level: Level) {
    let bed = bed_running(&[START, "touch waiting; sleep 120"]);
    let live = bed.launch(&mut muleteer(&bed, level, ""));
    eventually("the second command", || bed.path("waiting").exists().then_some(()));
    assert_eq!(living(&bed), 3);
    live.signal(Signal::KILL);
    eventually("the strays to end", || (living(&bed) == 0).then_some(()));
}

fn a_command_cannot_reach_muleteer(level: Level) {
    // The test stands for the user's own shell.
    let script = format!(
        r#"
can test 'cat /proc/{test}/environ'
can muleteer 'cat /proc/$(cat muleteer.pid)/environ'
can signal 'kill -0 $(cat muleteer.pid)'"#,
        test = std::process::id()
    );
    let bed = bed_running(&[&script]);
    let direct = muleteer(&bed, level, "");
    let mut command = bed.sealed("sh");
    command.args(["-c", r#"echo $$ > muleteer.pid; exec "$@""#, "sh"]);
    command.arg(direct.get_program()).args(direct.get_args());
    command.envs(direct.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_eq!(told(&bed, &mut command), ["test: no\nmuleteer: no\nsignal: no\n"]);
}

fn a_step_goes_on_after_a_command_kills_the_server(level: Level) {
    let kill = r#"
id=$$
until grep -qa -e --sandbox-server /proc/$id/cmdline; do id=$(awk '/^PPid/ { print $2 }' /proc/$id/status); done
kill -9 $id; sleep 120"#;
    let bed = bed_running(&[START, kill, "flock -n daemon echo gone"]);
    let told = told(&bed, &mut muleteer(&bed, level, ""));
    assert!(told[1].starts_with("[Cut short: "), "{told:?}");
    assert_eq!(told[2], "gone\n");
}
