//! Who does each role, in a mission and outside one.

use serde_json::json;

use super::*;
use crate::bed::of_steps;

const GROUPS: &str = "
[groups]
investigation.routes = [{ model = 'acme/scout' }]
implementation.routes = [{ model = 'acme/a' }, { model = 'acme/b' }]
verification.routes = [{ model = 'acme/a' }, { model = 'acme/c' }]
";

fn repaired_plan() -> Value {
    json!([tested("add", "echo >> add.sh", &format!("{FIX_ADD}; {FIX_MUL}"))])
}

#[test]
fn a_review_and_a_repair_prefer_a_route_that_has_not_done_the_work() {
    let bed = project(repaired_plan());
    bed.settings(&format!("{GROUPS}\n[programs.mission.roles.boss]\nmodel = 'acme/boss'"));
    let run = bed.start_mission(&[]).json(0);
    let models = json!(["acme/boss", "acme/a", "acme/c", "acme/b", "acme/c"]);
    assert_eq!(of_steps(&run, "/route/model"), models);
}

#[test]
fn a_flag_moves_every_role_but_the_reviewer() {
    let bed = project(idle_plan());
    let run = bed.settings(GROUPS).start_unchecked(&["--model", "acme/x"]).json(0);
    let models = json!(["acme/x", "acme/x", "acme/a"]);
    assert_eq!(of_steps(&run, "/route/model"), models);
}

#[test]
fn the_orchestrator_sequence_makes_a_task_a_mission() {
    let bed = project(idle_plan());
    let run =
        bed.cli(&["task", "Go", "--sequence", "orchestrator", "--run", "m", "--json"]).json(0);
    assert_eq!(run["branch"], "muleteer/m");

    let bed = Bed::new();
    bed.settings("[programs.task]\nsequence = 'orchestrator'");
    assert_says(&bed.cli(&["task", "Go", "--json"]).json(2)["error"]["message"], "a mission works");
    bed.cli(&["task", "Go", "--sequence", "linear", "--json"]).json(0);
}

#[test]
fn a_direct_worker_has_a_role_and_no_mission() {
    let bed = Bed::new();
    bed.settings(&format!("{GROUPS}\n[programs.task]\nsequence = 'orchestrator'"));
    let prompt = r#"@@tool write {"path": "made", "content": "x"}@@"#;
    for (role, model, writes) in
        [("investigation", "acme/scout", false), ("implementation", "acme/a", true)]
    {
        let run = bed.cli(&["task", "--role", role, prompt, "--json"]).json(0);
        assert_eq!(of_steps(&run, "/route/model"), json!([model]));
        assert_eq!(bed.path("made").exists(), writes);
    }
    assert_eq!(bed.cli(&["mission", "list", "--json"]).json(0)["missions"], json!([]));
}
