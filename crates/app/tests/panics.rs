//! A panic during a run. This is a program of its own, because the panic hook is global.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use muleteer_app::run::{self, Choices, Job, Launch, RunNaming};
use muleteer_app::view::runs;
use muleteer_app::{App, diagnostics};
use muleteer_core::{Event, FaultKind, Record, RunStatus};
use tokio_util::sync::CancellationToken;

const KEY: &str = "a-key-of-no-known-shape";

#[tokio::test]
async fn a_panic_on_any_thread_is_kept_without_its_secrets_and_the_run_resumes() {
    let [home, project] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let variables = [("HOME", home.path().as_os_str()), ("ANTHROPIC_API_KEY", KEY.as_ref())];
    let environment = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
    let app = App::new(environment.collect(), project.path(), false).unwrap().without_sandbox();
    diagnostics::start(&app, false, None);
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|panic| drop(diagnostics::record_panic(panic))));

    let job = Job::Task { prompt: "Hi".into(), program: None, checks: Vec::new(), role: None };
    let cwd = app.place().cwd.clone();
    let launch = Launch { job, cwd, choices: Choices::default(), simulate: true };
    let observe = |record: Record| match record.event {
        Event::PassStarted { .. } => drop(std::thread::spawn(|| panic!("aside: {KEY}")).join()),
        Event::StepAnswered { .. } => panic!("in the driver"),
        _ => {}
    };
    let pass = run::start(&app, launch, &RunNaming::default()).unwrap();
    pass.drive(&CancellationToken::new(), observe).await;
    std::panic::set_hook(usual_hook);

    let report = runs::report(&app, "r1").unwrap();
    assert_eq!(report.status, RunStatus::Failed);
    assert_eq!(report.view.error.unwrap().kind, FaultKind::Internal);
    let [aside, driver] = &report.view.panics[..] else { panic!("{:?}", report.view.panics) };
    assert!(aside.starts_with("aside: [redacted] (at crates/app/tests/panics.rs:"), "{aside}");
    assert!(driver.starts_with("in the driver (at "), "{driver}");
    let log = fs::read_to_string(&report.log).unwrap();
    assert!(log.contains(aside) && log.contains(driver) && !log.contains(KEY), "{log}");
    assert_eq!(report.log.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let pass = run::resume(&app, "r1", Choices::default()).unwrap();
    let resumed = pass.drive(&CancellationToken::new(), drop).await;
    assert_eq!((resumed.status, resumed.view.panics), (RunStatus::Ok, Vec::new()));
    assert!(fs::read_to_string(&report.log).unwrap().starts_with(&log));
}
