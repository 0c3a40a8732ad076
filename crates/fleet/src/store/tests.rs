//! The store against real git, with a bare repository as the remote.

use std::process::Command;

use muleteer_core::Secrets;
use serde_json::json;

use super::*;

const ENVIRONMENT: [(&str, &str); 2] = [("PATH", env!("PATH")), ("GIT_CONFIG_NOSYSTEM", "1")];
const COMMIT: &str = "git add -A; git -c user.name=T -c user.email=t@example.com commit -qm work";
const REF: &str = "refs/muleteer/run/step";

/// A project, an empty workspace, and a store for each of them.
struct Bed {
    project: PathBuf,
    workspace: PathBuf,
    coordinator: GitStore,
    worker: GitStore,
    filter: SecretFilter,
    _folder: TempDir,
}

fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(folder).env_clear().envs(ENVIRONMENT);
    let output = output.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    text(output.stdout).trim_end().to_owned()
}

impl Bed {
    async fn new(script: &str) -> Self {
        // Git's errors name the folder, and nothing may depend on how they are worded.
        let folder = TempDir::with_prefix("a: b").unwrap();
        let base = folder.path().canonicalize().unwrap();
        sh(
            &base,
            &format!("git init -q --bare remote; mkdir project workspace; cd project; {script}"),
        );
        let git = Git::new(ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into());
        let remote = Remote::new(base.join("remote").to_str().unwrap()).unwrap();
        let open =
            async |name| GitStore::open(&git, &base.join(name), remote.clone()).await.unwrap();
        let (project, secrets) = (base.join("project"), Secrets::new([].into()));
        Self {
            filter: SecretFilter::new(&project, secrets, |path: &Path| path.ends_with(".env")),
            project,
            workspace: base.join("workspace"),
            coordinator: open("coordinator").await,
            worker: open("worker").await,
            _folder: folder,
        }
    }

    /// Sends the project to the workspace. Returns its files, and any notice about its history.
    async fn send(&self) -> (GitId, Option<String>) {
        let Self { project, workspace, coordinator, worker, filter, .. } = self;
        let files = coordinator.tree(project, filter, Destination::Worker).capture().await;
        let files = files.unwrap().to_string();
        let (head, notice) = Heads::default().of(coordinator, project, filter).await.unwrap();
        let parents = Vec::from_iter(head.iter().map(|head| &*head.commit));
        let order = coordinator.commit(&files, &parents, &json!("order")).await.unwrap();
        coordinator.push(REF, "", &order).await.unwrap();

        worker.fetch(REF).await.unwrap();
        Head::init_repository(head.as_ref(), worker, workspace).await.unwrap();
        let mut tree = worker.tree(workspace, filter, Destination::Coordinator);
        worker.check_out(&mut tree, &files).await.unwrap();
        (files, notice)
    }
}

#[tokio::test]
async fn a_workspace_gets_the_history_and_the_uncommitted_files_byte_for_byte() {
    let bed = Bed::new(&format!(
        r"git init -qb topic; echo '* text=auto' > .gitattributes; echo old > a; {COMMIT}
          printf 'new\r\n' > a; touch b"
    ))
    .await;
    assert_eq!(bed.send().await.1, None);
    let seen = sh(&bed.workspace, "git log --format=%s; git status -sb; cat -v a");
    assert_eq!(seen, "work\n## topic\n M a\n?? b\nnew^M");
}

#[tokio::test]
async fn a_history_that_ever_held_a_secret_stays_behind() {
    let bed = Bed::new(&format!(
        "git init -q; echo canary > .env; touch kept; {COMMIT}; mkdir sub; mv .env sub; {COMMIT}"
    ))
    .await;
    assert_eq!(bed.send().await.1.unwrap(), "workers get no git history, because it holds .env");
    assert_eq!(sh(&bed.workspace, "git rev-list --count HEAD; git ls-files; ls"), "1\nkept\nkept");
    let objects = sh(&bed.project, "git -C ../remote cat-file --batch-all-objects --batch");
    assert!(!objects.contains("canary"));
}

#[tokio::test]
async fn of_two_reports_on_one_commit_only_the_first_is_pushed() {
    let bed = Bed::new("touch a").await;
    let ((files, _), worker) = (bed.send().await, &bed.worker);
    let order = worker.log(REF).await.unwrap().remove(0).commit;
    let report = async |text: &str| {
        let commit = worker.commit(&files, &[&order], &json!(text)).await.unwrap();
        worker.push(REF, &order, &commit).await.map_err(|fault| fault.kind)
    };
    assert_eq!(report("first \u{ffff}").await, Ok(()));
    assert_eq!(report("second").await, Err(FaultKind::Fleet));

    bed.coordinator.fetch(REF).await.unwrap();
    let reports = bed.coordinator.log(&format!("{order}..{REF}")).await.unwrap();
    assert_eq!(Vec::from_iter(reports.into_iter().map(|it| it.message)), ["\"first \u{ffff}\""]);
}

#[tokio::test]
async fn a_runs_refs_are_listed_and_deleted() {
    let bed = Bed::new("touch a").await;
    bed.send().await;
    let list = async |run| bed.coordinator.list(&format!("refs/muleteer/{run}")).await.unwrap();
    assert_eq!((list("run").await, list("other").await), (vec![REF.to_owned()], Vec::new()));

    bed.coordinator.delete(&[REF.to_owned()]).await.unwrap();
    assert_eq!(sh(&bed.project, "git -C ../remote for-each-ref"), "");
}

#[tokio::test]
async fn a_failed_transfer_is_reported_in_gits_words() {
    let bed = Bed::new("true").await;
    let url = bed.worker.remote().url();
    assert_eq!(
        bed.worker.fetch(REF).await.unwrap_err().message,
        format!("cannot use the git remote {url}: fatal: couldn't find remote ref {REF}")
    );
}

#[test]
fn only_a_full_hex_id_is_taken_from_another_machine() {
    let ids = ["a".repeat(40), "a".repeat(39), format!("--{}", "a".repeat(38))];
    assert_eq!(ids.map(|id| check_id(&id).is_ok()), [true, false, false]);
}
