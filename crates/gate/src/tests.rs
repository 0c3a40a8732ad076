use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

/// A gate whose folders are named relative to a fresh one.
struct Bed {
    gate: Gate,
    base: PathBuf,
    _folder: TempDir,
}

impl Bed {
    fn new(root: &str, protected: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        fs::create_dir_all(base.join(root)).unwrap();
        let protected = protected.iter().map(|name| base.join(name)).collect();
        let gate = Gate::new(Scope {
            root: base.join(root),
            temp: vec![base.join("tmp")],
            protected,
            read_only: false,
        });
        Self { gate, base, _folder: folder }
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.base.join(name)).unwrap();
    }

    fn write(&self, path: &str) -> &'static str {
        match self.gate.decide(&Action::Write(&self.base.join(path))) {
            Ok(()) => "allowed",
            Err(Denial::Outside { .. }) => "outside",
            Err(Denial::Protected { .. }) => "protected",
            Err(Denial::Unresolved { .. }) => "unresolved",
            Err(other) => panic!("{other}"),
        }
    }
}

#[test]
fn writes_stay_inside_the_root_and_the_temporary_folder() {
    let bed = Bed::new("app", &["app/.state", "tmp/state"]);
    for (path, verdict) in [
        ("app/new/file", "allowed"),
        ("tmp/file", "allowed"),
        ("app/missing/../file", "allowed"),
        ("app-two/file", "outside"),
        ("app/../file", "outside"),
        ("app/missing/deeper/../../../file", "outside"),
        ("app/.state/journal", "protected"),
        ("tmp/state/journal", "protected"),
    ] {
        assert_eq!(bed.write(path), verdict, "{path}");
    }
}

#[test]
fn links_are_judged_by_where_they_lead() {
    let bed = Bed::new("app", &["app/.state"]);
    bed.link("app/up", "..");
    bed.link("app/dangling", bed.base.join("elsewhere/file"));
    bed.link("app/alias", ".state");
    bed.link("app/loop", "loop");
    bed.link("inward", "app");
    for (path, verdict) in [
        ("app/up/file", "outside"),
        ("app/missing/../up/file", "outside"),
        ("app/dangling", "outside"),
        ("app/dangling/../other", "outside"),
        ("app/alias/journal", "protected"),
        ("app/loop", "unresolved"),
        ("app/up/app/file", "allowed"),
        ("inward/file", "allowed"),
    ] {
        assert_eq!(bed.write(path), verdict, "{path}");
    }
}

#[test]
fn the_innermost_folder_decides() {
    let bed = Bed::new("tmp/main/trees/one", &["tmp/main"]);
    assert_eq!(bed.write("tmp/main/trees/one/file"), "allowed");
    assert_eq!(bed.write("tmp/main/file"), "protected");
    assert_eq!(Bed::new("app", &["app"]).write("app/file"), "protected");
}

#[test]
fn an_empty_scope_allows_no_write() {
    let bed = Bed { gate: Gate::new(Scope::default()), ..Bed::new("app", &[]) };
    assert_eq!(bed.write("app/file"), "outside");
}

#[test]
fn a_read_only_step_only_reads() {
    let Bed { gate, base, .. } = Bed::new("app", &[]);
    let (gate, file) = (gate.read_only(), base.join("app/file"));
    assert_eq!(gate.decide(&Action::Read(&file)), Ok(()));
    assert_eq!(gate.decide(&Action::Write(&file)), Err(Denial::ReadOnly));
    assert_eq!(gate.decide(&Action::Run("true")), Err(Denial::ReadOnly));
}

#[test]
#[cfg(target_os = "linux")]
fn the_state_of_a_process_is_unreadable() {
    let bed = Bed::new("app", &[]);
    bed.link("app/notes", "/proc/self/environ");
    for path in [
        "/proc/self/environ",
        "/proc/thread-self/environ",
        "/proc/self/root/proc/self/mem",
        "app/notes",
    ] {
        assert!(
            matches!(bed.gate.decide(&Action::Read(&bed.base.join(path))), Err(Denial::Private(_))),
            "{path}"
        );
    }
    assert_eq!(bed.gate.decide(&Action::Read(Path::new("/proc/cpuinfo"))), Ok(()));
}
