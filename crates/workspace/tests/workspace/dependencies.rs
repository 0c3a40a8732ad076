//! Dependencies in a worktree, with the real package managers and no network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use muleteer_workspace::dependencies::{DependencySource, Installed, Installer, Shell};
use muleteer_workspace::{Start, Worktree};
use tokio::process::Command;
use tokio::sync::Notify;

use crate::{Bed, ENVIRONMENT, open, sh, within};

const COMMIT: &str = "git init -qb main; git add -A; git commit -qm first --allow-empty";
const SETUPTOOLS: &str =
    "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";

/// A project whose commands find the tools of `scripts/install-package-managers`.
struct Project {
    bed: Bed,
    variables: Vec<(OsString, OsString)>,
    setup: Option<String>,
}

struct Sh;

/// Runs a command, says so, and never returns.
struct Hanging(Notify);

impl Shell for Sh {
    async fn run(
        &self,
        command: &str,
        folder: &Path,
        environment: &[(OsString, OsString)],
    ) -> Result<(), String> {
        run(command, folder, environment).await.map(drop)
    }
}

impl Shell for Hanging {
    async fn run(
        &self,
        command: &str,
        folder: &Path,
        environment: &[(OsString, OsString)],
    ) -> Result<(), String> {
        run(command, folder, environment).await.unwrap();
        self.0.notify_one();
        std::future::pending().await
    }
}

/// The script's output, or its errors if it fails.
async fn run(
    script: &str,
    folder: &Path,
    variables: &[(OsString, OsString)],
) -> Result<String, String> {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().envs(variables.to_vec());
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn tools(path: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/packages");
    folder.canonicalize().expect("run scripts/install-package-managers").join(path)
}

impl Project {
    async fn new(script: &str) -> Self {
        let bed = Bed::new("mkdir ../home ../wheels");
        let own = [
            ("PATH", format!("{}:{}", tools("bin").display(), env!("PATH"))),
            ("HOME", format!("{}/home", bed.base.display())),
            ("PIP_NO_INDEX", "1".into()),
            (
                "PIP_FIND_LINKS",
                format!("{} {}/wheels", tools("wheels").display(), bed.base.display()),
            ),
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1".into()),
            ("UV_OFFLINE", "1".into()),
        ];
        let shared = ENVIRONMENT.into_iter().filter(|(name, _)| *name != "PATH");
        let variables = shared.map(|(name, value)| (name, value.to_owned())).chain(own);
        let variables = Vec::from_iter(variables.map(|(name, value)| (name.into(), value.into())));
        run(script, &bed.root, &variables).await.unwrap();
        Self { bed, variables, setup: None }
    }

    async fn install(&self, worktree: &Worktree, shell: &impl Shell) -> Installed {
        let source =
            DependencySource { project: Some(self.bed.root.clone()), setup: self.setup.clone() };
        let installer = Installer {
            source: &source,
            place: worktree.place(),
            environment: &self.variables,
            git: &self.bed.git,
            shell,
            retries: false,
        };
        let installed = installer.run().await.unwrap();
        assert!(installed.failure.is_none(), "{installed:?}");
        installed
    }

    /// Installs, and then runs `script` as a step would.
    async fn step(&self, worktree: &Worktree, script: &str) -> String {
        let variables = self.install(worktree, &Sh).await.environment(&self.variables);
        run(script, &worktree.place().root, &variables).await.unwrap().replace('\n', " ")
    }

    /// A checksum of every file and link in the project and the home folder, outside `.git`.
    fn fingerprint(&self) -> String {
        let list = "find . ../home -name .git -prune -o -type f -exec cksum {} + -o -type l -print";
        sh(&self.bed.root, &format!("{list} | LC_ALL=C sort | cksum"))
    }
}

/// Commits the worktree, and lists the files that the commit changes.
async fn committed(worktree: &Worktree) -> String {
    worktree.commit("work").await.unwrap();
    within(worktree, "git diff --name-only main HEAD | xargs")
}

#[tokio::test]
async fn links_and_half_tracked_folders_arrive_and_lead_nowhere_into_the_project() {
    let project = Project::new(&format!(
        "mkdir node_modules lib web ~/shared ../sibling; touch node_modules/.gitkeep web/page
         echo old > lib/code; {COMMIT}; echo shared > ~/shared/dep; echo beside > ../sibling/file
         ln -s $PWD/lib node_modules/absolute; ln -s ../../sibling node_modules/sibling
         ln -s $HOME/shared web/node_modules"
    ))
    .await;
    let (before, worktree) = (project.fingerprint(), project.bed.worktree(Start::Head).await);
    let script = "echo new > lib/code; echo more >> web/node_modules/dep
                  cat node_modules/absolute/code node_modules/sibling/file web/node_modules/dep";
    assert_eq!(project.step(&worktree, script).await, "new beside shared more");
    assert_eq!(project.fingerprint(), before);
}

#[tokio::test]
async fn a_link_of_the_last_release_is_replaced_and_what_has_gone_comes_back() {
    let project = Project::new(&format!(
        "echo node_modules/ > .gitignore; {COMMIT}; mkdir node_modules; echo one > node_modules/dep"
    ))
    .await;
    let (before, worktree) = (project.fingerprint(), project.bed.worktree(Start::Files).await);
    within(&worktree, &format!("ln -s {}/node_modules .", project.bed.root.display()));

    let script = "echo two >> node_modules/dep; cat node_modules/dep; rm -r node_modules";
    assert_eq!(project.step(&worktree, script).await, "one two");
    assert_eq!(project.step(&worktree, "cat node_modules/dep").await, "one");
    assert_eq!((project.fingerprint(), committed(&worktree).await), (before, String::new()));
}

#[tokio::test]
async fn a_setup_command_that_is_cut_off_runs_again_and_leaves_no_work() {
    let mut project = Project::new(&format!("echo locked > Gemfile.lock; {COMMIT}")).await;
    let setup = "echo changed > Gemfile.lock; if test -e half; then touch whole; fi; touch half";
    project.setup = Some(setup.into());
    let (worktree, hanging) = (project.bed.worktree(Start::Head).await, Hanging(Notify::new()));
    tokio::select! {
        _ = project.install(&worktree, &hanging) => unreachable!(),
        () = hanging.0.notified() => {}
    }

    assert_eq!(project.step(&worktree, "ls whole; touch work").await, "whole");
    assert_eq!(committed(&worktree).await, "work");
}

#[tokio::test]
async fn every_kind_of_editable_install_leads_to_the_worktree() {
    let modules = "pth/src/pth finder/finder strict/src/strict egg/egg";
    // No rule ignores `env`. Today's setuptools no longer writes an egg link.
    let project = Project::new(&format!(
        r#"for module in {modules}; do
             name=${{module%%/*}}; mkdir -p $module; echo "def main(): print('old')" > $module/__init__.py
             echo "{SETUPTOOLS}[project]
                   name = '$name'
                   version = '1'
                   scripts.$name = '$name:main'" > $name/pyproject.toml
           done
           printf '%s\n' __pycache__/ '*.egg-info/' build/ > .gitignore; {COMMIT}
           python3 -m venv --without-pip env
           uv pip install -q -p env --link-mode copy --no-index -f '{}' pip setuptools
           pip='env/bin/pip install -q --no-build-isolation'
           $pip -e pth -e finder; $pip -e strict -C editable_mode=strict
           site=$(echo env/lib/*/site-packages); ls $site/*finder.py strict/build/__editable__.*
           echo $PWD/egg > $site/easy-install.pth; printf '%s\n.' $PWD/egg > $site/egg.egg-link"#,
        tools("wheels").display()
    ))
    .await;
    // A script's first line cannot hold a path with a space.
    let (before, folder) = (project.fingerprint(), project.bed.base.join("my trees/one"));
    let worktree = open(&project.bed.place(""), &folder, Start::Files).await.unwrap();

    // Under `-I`, only the copied environment decides.
    let script = format!(
        r#"for it in {modules}; do echo 'def main(): print("new")' >> $it/__init__.py; done
           env/bin/python -I -c 'import pth, finder, strict, egg; [it.main() for it in (pth, finder, strict, egg)]'
           env/bin/finder; env/bin/pip -V | grep -c "$PWD/env/"
           . env/bin/activate; test "$(command -v python)" = "$PWD/env/bin/python" && echo active
           git add -A; git diff --cached --name-only | grep -vc __init__ || true"#
    );
    assert_eq!(project.step(&worktree, &script).await, "new new new new new 1 active 0");
    assert_eq!(project.fingerprint(), before);
    worktree.commit("work").await.unwrap();
    assert_eq!(worktree.unsaved().await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_projects_first_requirement_gets_an_environment_that_every_python_finds() {
    let project = Project::new(&format!(
        r"{COMMIT}; mkdir -p ../extra/extra-1.0.dist-info; cd ../extra; touch extra.py; cd extra-*
          printf 'Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n' > METADATA
          printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > WHEEL; echo extra.py,, > RECORD
          cd ..; python3 -m zipfile -c ../wheels/extra-1.0-py3-none-any.whl *"
    ))
    .await;
    let worktree = project.bed.worktree(Start::Head).await;
    project.step(&worktree, "echo extra > requirements.txt").await;

    // A program of the system's does not start the new environment's Python.
    let system = tools("bin/python3");
    let script =
        format!("python -c 'import extra'; {} -c 'import extra; print(1)'", system.display());
    assert_eq!(project.step(&worktree, &script).await, "1");
    assert_eq!(committed(&worktree).await, "requirements.txt");
}
