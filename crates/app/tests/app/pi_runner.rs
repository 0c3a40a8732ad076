//! What `pi-runner/.env` decides, as a dry run shows it.

use muleteer_app::pi_runner::{self, DryRun, RunRequest};
use muleteer_app::run::{Choices, RunNaming};
use muleteer_app::{App, STACK_BYTES};
use muleteer_core::Fault;
use serde_json::json;

use crate::project::{GLOBAL, KEY, Project};

const SCRIPT: &str = "export const meta = { name: 'w', description: 'a test' }\nawait agent('one')";

/// A project with no settings of Muleteer's own: only pi's models, and `variables` in the file.
fn project_with(variables: &str) -> Project {
    let provider = |ids: &[&str]| {
        let models = Vec::from_iter(ids.iter().map(|id| json!({ "id": id })));
        json!({"baseUrl": "http://127.0.0.1:1", "api": "openai-completions", "apiKey": KEY, "models": models})
    };
    let providers = json!({"before": provider(&["other"]), "cp": provider(&["zebra", "ant"])});
    let project = Project::new();
    project
        .write(GLOBAL, "")
        .write("../home/.pi/agent/models.json", json!({ "providers": providers }).to_string())
        .write("pi-runner/.env", format!("PI_RUNNER_WORKFLOW=w.js\n{variables}"))
        .write("w.js", SCRIPT);
    project
}

fn dry_run(app: App, choices: Choices) -> Result<DryRun, Fault> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let request = RunRequest { workflow: None, args: None, choices, simulate: false };
        let mut naming = RunNaming::default();
        let launch = pi_runner::launch(&app, request, &mut naming)?;
        pi_runner::dry_run(&app, &launch, &naming)
    });
    thread.unwrap().join().unwrap()
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let project = project_with("PI_CP_MODEL=last\nPI_RUNNER_MODEL=ant");
    for (variable, provider, model, expected) in [
        ("", None, None, "cp/ant"),
        ("maker/big", None, None, "cp/maker/big"),
        ("big", None, Some("zebra"), "cp/zebra"),
        ("", None, Some("before/other"), "before/other"),
        ("", Some("before"), Some("any"), "before/any"),
    ] {
        let mut choices = Choices::default();
        choices.operation.provider = provider.map(str::to_owned);
        choices.overrides.model = model.map(str::to_owned);
        let app = project.app_in("", &[("PI_RUNNER_MODEL", variable)]);
        let plan = dry_run(app, choices).unwrap().plan;
        assert_eq!(plan.steps[0].route.as_ref().unwrap().model, expected);
    }
}

#[test]
fn settings_that_name_code_or_another_root_need_trust() {
    for line in [
        "PI_RUNNER_ROOT=../other",
        "PI_RUNNER_CWD=link",
        "PI_RUNNER_WORKFLOW=../other/w.js",
        "PI_RUNNER_CONTRACT_EXT=./mine.ts",
        "PI_CODING_AGENT_DIR=~/.pi/agent",
    ] {
        let project = project_with(line);
        project.write("../other/w.js", SCRIPT);
        std::os::unix::fs::symlink("../other", project.path("link")).unwrap();
        let message = dry_run(project.app(), Choices::default()).unwrap_err().message;
        assert!(
            message.starts_with("pi-runner/.env:2:") && message.ends_with("not trusted"),
            "{message}"
        );
        dry_run(project.app().with_trust_once(true), Choices::default()).unwrap();
    }
}

#[test]
fn a_setting_that_makes_no_sense_is_refused() {
    for (line, expected) in [
        ("PI_RUNNER_NODE_TIMEOUT=soon", "PI_RUNNER_NODE_TIMEOUT must be a whole number of seconds"),
        ("PI_RUNNER_WORKFLOW=CHANGEME.js", "PI_RUNNER_WORKFLOW names $ROOT/CHANGEME.js"),
        ("PI_RUNNER_PROVIDER=pc", "no provider is named `pc`"),
    ] {
        let project = project_with(line);
        let refusal = dry_run(project.app(), Choices::default()).unwrap_err();
        let expected = expected.replace("$ROOT", project.path("").to_str().unwrap());
        assert!(refusal.message.contains(&expected), "{refusal}");
    }
}
