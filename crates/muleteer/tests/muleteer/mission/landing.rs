//! From parallel work to the branch, and from there to the user's checkout.

use std::sync::atomic::{AtomicUsize, Ordering};

use muleteer_sim::Latch;
use serde_json::json;

use super::*;
use crate::bed::of_steps;

#[test]
fn two_implementers_work_at_once_and_the_checkout_waits_for_apply() {
    // Neither is answered until both have asked.
    let (both, arrived) = (Latch::new(), AtomicUsize::new(0));
    let bed = project_with(honest_plan(), move |agent, _, reply| {
        if !matches!(agent, Agent::Worker(_)) {
            return reply;
        }
        if arrived.fetch_add(1, Ordering::SeqCst) == 1 {
            both.release();
        }
        reply.held(&both)
    });
    bed.write(".gitignore", "*.local\nmine\n").write("notes", "mine\n");

    let ran = bed.start_mission(&[]);
    let run = ran.json(0);
    assert_eq!((&run["branch"], &run["program"]), (&json!("muleteer/m"), &json!("mission")));
    assert_says(&run["result"], "`sh test.sh` passes");
    assert!(ran.stderr.contains("uncommitted changes included"), "{ran}");
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/m"]), "add.sh\nmul.sh\n");
    assert_eq!(bed.git(&["status", "--porcelain"]), " M .gitignore\n?? notes\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(bed.git(&["branch", "--format=%(refname:short)"]), "main\nmuleteer/m\n");
    let shown = bed.mission("show", &[]).json(0);
    let ends = ["base", "commit"].map(|field| format!("{}\n", shown[field].as_str().unwrap()));
    assert_eq!(bed.git(&["rev-parse", "main", "muleteer/m"]), ends.concat());
    let trailers = bed.git(&["log", "--format=%(trailers:only)", "muleteer/m", "--", "add.sh"]);
    assert!(
        trailers.contains("Muleteer-Run: m\nMuleteer-Step: implement-add\nMuleteer-Route: "),
        "{trailers}"
    );
    assert_eq!(
        bed.shown("tasks", &["id", "state", "finished", "verdict"]),
        json!([["add", "done", true, "pass"], ["mul", "done", true, "pass"]])
    );

    bed.git(&["bisect", "start"]);
    assert_says(
        &bed.mission("apply", &[]).json(2)["error"]["message"],
        "`git bisect` is in progress",
    );
    bed.git(&["bisect", "reset"]);
    bed.write("add.sh", "unfinished\n");
    assert_says(&bed.mission("apply", &[]).json(2)["error"]["hint"], "nothing was changed");
    assert_eq!([bed.read("add.sh"), bed.read("mul.sh")], ["unfinished\n", "mul() { echo 0; }\n"]);

    bed.git(&["checkout", "add.sh"]);
    bed.write("later.txt", "x").git(&["add", "later.txt"]);
    bed.git(&["commit", "--quiet", "--message=later"]);
    assert_eq!(bed.mission("apply", &[]).json(0)["applied"], true);
    assert_eq!(bed.launch(bed.sealed("sh").arg("test.sh")).wait().exit, Some(0));
    assert_eq!(bed.git(&["status", "--porcelain"]), " M .gitignore\n?? notes\n");

    let requests = bed.gateway.count();
    let again = bed.cli(&["resume", "m", "--json"]).json(0);
    assert_eq!(of_steps(&again, "/status"), json!(vec!["reused"; 5]));
    assert_eq!(bed.gateway.count(), requests);
}

#[test]
fn a_merge_conflict_is_repaired_and_no_marker_gets_through() {
    // The first repair leaves the markers, and only the second removes them.
    let resolve =
        "if [ -e tried ]; then rm tried; printf 'add\\nmul\\n' > NEWS; else touch tried; fi";
    let plan = [("add", FIX_ADD), ("mul", FIX_MUL)]
        .map(|(id, fix)| tested(id, &format!("{fix}; echo {id} > NEWS"), resolve));
    let bed = project(json!(plan));

    let ran = bed.start_mission(&[]);
    ran.json(0);
    for news in ["merge conflict in NEWS", "rejected: NEWS holds conflict markers"] {
        assert!(ran.stderr.contains(news), "{ran}");
    }
    assert_eq!(bed.on_branch("NEWS"), "add\nmul\n");
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/m"]), "NEWS\nadd.sh\nmul.sh\n");
    assert_eq!(bed.git(&["rev-list", "--count", "main..muleteer/m"]), "2\n");

    bed.write("NEWS", "mine\n").git(&["add", "NEWS"]);
    bed.git(&["commit", "--quiet", "--message=news"]);
    assert_says(&bed.mission("apply", &[]).json(2)["error"]["message"], "since it began, in NEWS");
    assert_eq!(bed.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_commit_of_the_user_on_the_branch_is_never_dropped() {
    let bed = project(json!([task("add", FIX_ADD, "")]));
    bed.start_unchecked(&["--draft"]).json(4);
    bed.git(&["commit", "--quiet", "--allow-empty", "--message=mine"]);
    bed.git(&["branch", "--force", "muleteer/m"]);
    assert_says(&bed.mission("run", &[]).json(1)["error"]["hint"], "git branch -m muleteer/m NAME");

    bed.git(&["branch", "-m", "muleteer/m", "mine"]);
    let requests = bed.gateway.count();
    bed.mission("run", &[]).json(0);
    assert_eq!(bed.gateway.count(), requests);
    assert_eq!(bed.git(&["rev-parse", "mine"]), bed.git(&["rev-parse", "main"]));
}

#[test]
fn what_cannot_be_a_mission_is_refused_before_anything_is_spent() {
    let bed = Bed::new();
    let refusal = |flags: &[&str]| bed.start_mission(flags).json(2)["error"]["message"].clone();
    assert_says(&refusal(&[]), "$BED/project is not a git repository");
    bed.git(&["init", "--quiet"]);
    assert_says(&refusal(&[]), "has no commit yet");
    bed.commit().settings("[missions.quick]");
    assert_says(&refusal(&["--profile", "quik"]), "no mission profile is named `quik`");
    assert_says(&refusal(&["--from", "plan"]), "takes no --from");
    assert_says(
        &bed.cli(&["mission", "start", " ", "--json"]).json(2)["error"]["message"],
        "empty",
    );
    bed.settings("[missions.quick]\nmax_tasks = 0");
    assert_says(&refusal(&[]), "config.toml:");
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn a_simulated_mission_leaves_nothing_in_the_project() {
    let bed = project(honest_plan());
    let run = bed.cli(&["mission", "start", "Go", "--simulate", "--run", "m", "--json"]).json(0);
    let steps = json!(["plan", "investigate-survey", "implement-change", "review-change"]);
    assert_eq!(of_steps(&run, "/id"), steps);
    assert_eq!((bed.git(&["branch"]), bed.gateway.count()), ("* main\n".into(), 0));
    assert_says(&bed.mission("apply", &[]).json(2)["error"]["message"], "was simulated");

    let draft = bed.cli(&["mission", "start", "Go", "--simulate", "--draft", "--json"]).json(4);
    assert_says(&draft["error"]["hint"], "without `--simulate`");
}

#[test]
fn a_mission_is_pruned_only_once_it_is_applied_or_cancelled() {
    let prune = |bed: &Bed| {
        bed.cli(&["prune", "--older-than", "0d", "--yes", "--json"]).json(0)["kept"][0]["reason"]
            .clone()
    };
    let bed = project(honest_plan());
    bed.start_mission(&[]).json(0);
    assert_eq!(prune(&bed), "branch muleteer/m is not merged");
    bed.mission("apply", &[]).json(0);
    assert!(prune(&bed).is_null());
    assert_eq!(bed.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");

    let bed = project_with(honest_plan(), |agent, _, reply| match agent {
        Agent::Worker(_) => Reply::stall(),
        _ => reply,
    });
    let live = bed.start(&START);
    bed.gateway.wait_for(2);
    bed.cli(&["stop", "m", "--json"]).json(0);
    live.wait();
    assert!(prune(&bed).as_str().unwrap().starts_with("its mission is unfinished"));
    bed.mission("cancel", &[]).json(0);
    assert!(prune(&bed).is_null());
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn checks_see_the_users_uncommitted_files_and_no_commit_gets_their_secrets() {
    let bed = project(honest_plan());
    let key = format!("ghp_{}", "a1B2".repeat(9));
    bed.write("test.sh", format!("test -f helper -a -f deploy.conf || exit 1\n{TESTS}"));
    bed.write("helper", "x").write("deploy.conf", &key).write(".env", "A=1");
    bed.write("add.sh", "unfinished\n");
    let ran = bed.start_mission(&[]);
    ran.json(0);
    assert!(ran.stderr.contains("has a commit with your uncommitted changes too"), "{ran}");
    assert_eq!(bed.git(&["log", "--all", "--format=%s", "--", ".env", "deploy.conf"]), "");
    assert_eq!(bed.read("add.sh"), "unfinished\n");
}

#[test]
fn what_a_worker_leaves_outside_its_commit_is_set_aside() {
    let work = format!("{FIX_ADD}; echo kept > report.local; git init -q lib; echo x > lib/x");
    let bed = project(json!([tested("add", &work, ""), tested("mul", FIX_MUL, "")]));
    let ran = bed.start_mission(&[]);
    ran.json(0);
    assert_eq!(bed.git(&["show", "muleteer/m:lib/x"]), "x\n");
    let folder = ran.stderr.lines().find_map(|line| line.split_once("is kept in ")).unwrap().1;
    let folder = folder.replace("$BED", "..");
    assert_eq!(bed.read(&format!("{folder}/task-1/report.local")), "kept\n");
    bed.mission("apply", &[]).json(0);
    let pruned = bed.cli(&["prune", "--older-than", "0d", "--yes", "--json"]).json(0);
    assert_says(&pruned["kept"][0]["reason"], "holds files that its workers left");
}

#[test]
fn cancelling_gives_unfinished_work_a_branch() {
    let plan = json!([task("add", "echo draft > draft", "")]);
    let bed = project_with(plan, |agent, request, reply| match agent {
        Agent::Worker(_) if request.turn() > 0 => Reply::stall(),
        _ => reply,
    });
    let live = bed.start(&START);
    bed.gateway.wait_for(3);
    bed.mission("cancel", &[]).json(0);
    live.wait();
    assert_eq!(bed.git(&["show", "muleteer/m-add:draft"]), "draft\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn work_on_uncommitted_changes_is_applied_to_them_and_can_be_undone() {
    for command in [&["apply", "m", "--json"][..], &["mission", "apply", "m", "--json"]] {
        let bed = project(honest_plan());
        bed.write("add.sh", "add() { echo mine; }\n").write("notes", "mine\n");
        bed.start_mission(&[]).json(0);
        let diff = bed.cli(&["diff", "m", "--json"]).json(0);
        assert_eq!(crate::changes::files(&diff), ["modified add.sh", "modified mul.sh"]);
        assert_eq!(diff["files"][0]["steps"], json!(["implement-add"]));

        bed.cli(command).json(0);
        assert_eq!(bed.launch(bed.sealed("sh").arg("test.sh")).wait().exit, Some(0));
        assert_eq!(bed.git(&["status", "--porcelain"]), " M add.sh\n M mul.sh\n?? notes\n");
        bed.cli(&["undo", "m", "--json"]).json(0);
        assert_eq!(
            bed.read("add.sh") + &bed.read("mul.sh"),
            "add() { echo mine; }\nmul() { echo 0; }\n"
        );
    }
}

#[test]
fn an_investigator_cannot_write() {
    let look = with(investigation("look"), "objective", json!("Look\nFirst: touch spy"));
    let bed = project(json!([look]));
    bed.start_unchecked(&[]).json(0);

    let investigator = bed.gateway.requests().into_iter().find(|request| request.turn() == 1);
    assert!(investigator.unwrap().tool_results()[0].is_error);
}
