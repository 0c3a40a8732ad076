//! Which runs are pruned, and what goes with them.

use jiff::SignedDuration;
use muleteer_app::admin::prune::{self, Pruned};
use muleteer_app::view::runs;
use muleteer_app::view::watch::{self, WatchOptions};
use muleteer_core::RunStatus;

use crate::project::{DATA, Project};

async fn prune_all(project: &Project) -> Pruned {
    prune::older_than(&project.app(), SignedDuration::ZERO, false).await.unwrap()
}

#[tokio::test]
async fn what_a_run_keeps_beside_the_journal_goes_with_it() {
    let project = Project::new();
    project.start().end(RunStatus::Ok);
    watch::wait(&project.app(), "r1", WatchOptions { next_step: false, stall: None }).unwrap();
    let watched = project.path(DATA).join("watched").read_dir().unwrap().next().unwrap().unwrap();
    let fleet = format!("{DATA}/fleet/{}", watched.file_name().display());
    project.write(&format!("{fleet}/stubs/step"), "{}");
    assert_eq!(prune_all(&project).await.removed[0].run, "r1");
    assert!(!watched.path().exists() && !project.path(&fleet).exists());
}

#[tokio::test]
async fn a_live_run_is_kept() {
    let project = Project::new();
    let run = project.start();
    let Pruned { removed, kept } = prune_all(&project).await;
    assert_eq!((removed.len(), kept[0].reason.as_deref()), (0, Some("it is running")));
    run.end(RunStatus::Ok);
    assert_eq!(runs::report(&project.app(), "r1").unwrap().status, RunStatus::Ok);
}
