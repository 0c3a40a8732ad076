//! Virtual environments that pip has filled.

use super::{Project, assert_ok, installed, job, runs};

const SETUPTOOLS: &str =
    "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";
const IGNORED: &str = "__pycache__/\n*.egg-info/\nbuild/\n_version.py\n";

impl Project {
    /// A virtual environment with pip, pytest and the build tools. Only uv fills one quickly.
    fn make_environment(&self, folder: &str) {
        self.sh(&format!(
            "python3 -m venv --without-pip {folder}
             uv pip install -q -p {folder} --link-mode copy --no-index -f '{}' pip pytest setuptools",
            installed("wheels").display()
        ));
    }

    fn activate(&mut self, folder: &str) {
        self.put_on_path(self.path(folder).join("bin"));
        self.variables.insert("VIRTUAL_ENV", self.path(folder).into());
    }

    /// Publishes the package `extra` in `../wheels`.
    pub(super) fn publish_extra(&self) {
        let info = "../extra/extra-1.0.dist-info";
        self.write("../extra/extra.py", "ANSWER = 5\n")
            .write(
                &format!("{info}/METADATA"),
                "Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n",
            )
            .write(&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            .write(&format!("{info}/RECORD"), "extra.py,,\n");
        self.sh("cd ../extra; mkdir ../wheels; python3 -m zipfile -c ../wheels/extra-1.0-py3-none-any.whl *");
    }
}

/// The package `calc`, installed as editable in `environment`. `sum` should be 5.
fn calc(environment: &str, sum: &str) -> Project {
    let project = Project::new();
    let manifest = "[project]\nname = 'calc'\nversion = '1'\ndependencies = []\n";
    project
        .write("pyproject.toml", format!("{SETUPTOOLS}{manifest}"))
        .write(".gitignore", format!("{IGNORED}.venv/\n"))
        .write("src/calc/__init__.py", format!("from ._version import V\nSUM = {sum}\n"))
        .write("src/calc/_version.py", "V = 1\n")
        .write("tests/test_sum.py", "import calc\ndef test_sum(): assert calc.SUM == 5\n");
    project.commit_and_draft();
    project.publish_extra();
    project.make_environment(environment);
    project.sh(&format!("{environment}/bin/pip install -q --no-build-isolation -e ."));
    project
}

const MEND: &str = "echo 'SUM = 5' >> src/calc/__init__.py";
const BREAK: &str = "echo 'SUM = 0' >> src/calc/__init__.py";

#[test]
fn an_environment_outside_the_project_tests_the_worktree_and_stays_as_it_was() {
    let mut project = calc("../home/env", "0");
    let by_path = format!("{} -B -m pytest -q", project.path("../home/env/bin/python").display());
    let task = |project: &Project, command: &str, check: &str| {
        let task = ["task", &runs(command), "--worktree", "--check", check];
        assert_ok(&project.assert_unchanged("../home/env", || project.muleteer(&task)));
    };
    task(&project, MEND, &by_path);

    project.activate("../home/env");
    let add = format!("{MEND}; pip install -q extra");
    task(&project, &add, "pytest -q && python -m pytest -q && python -c 'import extra'");
}

#[test]
fn a_mission_that_breaks_a_test_fails() {
    let mut project = calc(".venv", "5");
    project.activate(".venv");
    let ran =
        project.assert_unchanged("", || project.mission("m", "pytest -q", &[job("a", BREAK, &[])]));
    assert_eq!(ran.exit, Some(1), "{ran}");
    assert!(project.muleteer(&["mission", "show", "m", "--json"]).stdout.contains("assert 0 == 5"));
}

#[test]
fn a_task_a_worktree_and_a_mission_that_adds_a_package_each_mend_a_test() {
    let project = calc(".venv", "0");
    let add = r#".venv/bin/pip install -q extra && sed -i.old "s/^dependencies.*/dependencies = ['extra']/" pyproject.toml && rm *.old"#;
    let rely = ".venv/bin/python -c 'import extra' && echo 'import extra' > src/calc/more.py";
    let others = [job("add", add, &[]), job("rely", rely, &["add"])];
    let check = ".venv/bin/pytest -q && .venv/bin/python -c 'import calc.more'";
    project.fix_in_every_mode(MEND, ".venv/bin/pytest -q", &others, check);
    assert_eq!(project.changed_by("m"), "pyproject.toml src/calc/__init__.py src/calc/more.py");
}

#[test]
fn a_requirement_that_cannot_be_installed_fails_a_check_that_would_pass() {
    let project = calc(".venv", "5");
    let tasks = [job("a", "echo 'pytest==0.0.1' > requirements.txt", &[])];
    let ran = project.mission("m", ".venv/bin/pytest -q", &tasks);
    assert_eq!(ran.exit, Some(1), "{ran}");
    let shown = project.muleteer(&["mission", "show", "m", "--json"]).stdout;
    assert!(shown.contains("No matching distribution found for pytest==0.0.1"), "{shown}");
}

#[test]
fn a_package_that_no_manifest_names_does_not_pass_the_final_check() {
    let project = calc(".venv", "5");
    let tasks = [job(
        "a",
        ".venv/bin/pip install -q extra && echo 'import extra' >> src/calc/__init__.py",
        &[],
    )];
    let ran = project.mission("m", ".venv/bin/pytest -q", &tasks);
    assert_eq!(ran.exit, Some(1), "{ran}");
    let shown = project.muleteer(&["mission", "show", "m", "--json"]).stdout;
    assert!(shown.contains("No module named 'extra'"), "{shown}");
}
