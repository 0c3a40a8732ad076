//! Python's virtual environments.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead as _, BufReader, Read as _};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use url::Url;

use super::path_map::PathMap;
use super::{layout, name};

/// The longest first line of a script that every system runs.
const LONGEST_SHEBANG: usize = 127;
/// By default, uv rebuilds an editable install when one of these files is touched.
const UV_KEYS: [&str; 3] = ["pyproject.toml", "setup.cfg", "setup.py"];

pub(super) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// The module that keeps every Python in a worktree from importing the code of `project`.
pub(super) fn start_up_module(project: &Path) -> String {
    let literal = Value::from(project.to_string_lossy()).to_string();
    include_str!("sitecustomize.py").replacen("\"PROJECT\"", &literal, 1)
}

/// The other paths by which the scripts of `environment` name it, through a link or a `..`.
pub(super) fn aliases(environment: &Path) -> BTreeSet<PathBuf> {
    let activate = fs::read_to_string(environment.join("bin/activate")).unwrap_or_default();
    let values = activate.lines().filter_map(|line| line.split_once("VIRTUAL_ENV="));
    let activated = values.filter_map(|(_, value)| shlex::split(value)?.pop()).map(PathBuf::from);
    let of_interpreter = |script: PathBuf| {
        let start = File::open(Some(script).filter(|it| it.is_file())?).ok()?.take(1024);
        let mut lines = BufReader::new(start).lines().map_while(Result::ok).take(2);
        let python = lines.find_map(|line| match line.strip_prefix("'''exec' ") {
            Some(command) => shlex::split(command)?.into_iter().next(),
            None => Some(line.strip_prefix("#!").filter(|it| it.contains("python"))?.to_owned()),
        })?;
        Path::new(&python).ancestors().nth(2).map(Path::to_owned)
    };
    let scripts = layout::entries("/".as_ref(), &environment.join("bin"));
    let mut paths = BTreeSet::from_iter(scripts.into_iter().filter_map(of_interpreter));
    paths.extend(activated);
    paths.retain(|path| path.is_absolute() && path != environment);
    paths.retain(|path| path.canonicalize().is_ok_and(|real| real == environment));
    paths
}

/// The `text` of the script at `path`, started through a shell if its first line cannot name its Python.
pub(super) fn runnable(text: Vec<u8>, path: &Path) -> Vec<u8> {
    let through_shell = || {
        let (line, rest) = str::from_utf8(&text).ok()?.split_once('\n')?;
        let folder = path.parent()?.to_str()?;
        let program = line.strip_prefix("#!")?.strip_prefix(folder)?;
        (folder.contains(char::is_whitespace) || line.len() > LONGEST_SHEBANG).then_some(())?;
        let folder = shlex::try_quote(folder).ok()?;
        Some(format!("#!/bin/sh\n'''exec' {folder}{program} \"$0\" \"$@\"\n' '''\n{rest}"))
    };
    through_shell().map_or(text, String::into_bytes)
}

/// For each editable install in `environment`: the path that records it, and its source folder.
pub(super) fn editables(environment: &Path) -> Vec<(PathBuf, PathBuf)> {
    let entries = |folder: &Path| layout::entries("/".as_ref(), folder);
    let versions = entries(&environment.join("lib"));
    let installed = versions.iter().flat_map(|version| entries(&version.join("site-packages")));
    let source = |entry: &Path| {
        if name(entry).ends_with(".egg-link") {
            let text = fs::read_to_string(entry).ok()?;
            return text.lines().collect::<PathBuf>().canonicalize().ok();
        }
        let origin = read_json(&entry.join("direct_url.json"))?;
        let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] == true)?;
        Url::parse(url).ok()?.to_file_path().ok()
    };
    installed.filter_map(|entry| Some((entry.clone(), source(&entry)?))).collect()
}

/// Tells uv that the editable installs in the copy of `original` are as fresh as the originals.
///
/// uv compares file times, and a rebuild could need the network.
pub(super) fn refresh_uv_cache(original: &Path, path_map: &PathMap) {
    let restamp = |record: &Path, source: &Path| {
        let (mut stamp, copy) = (read_json(&record.join("uv_cache.json"))?, path_map.path(source)?);
        let is_same = |key| fs::read(source.join(key)).ok() == fs::read(copy.join(key)).ok();
        if !UV_KEYS.into_iter().all(is_same) || *stamp.get("timestamp")? != last_changed(source)? {
            return None;
        }
        stamp["timestamp"] = last_changed(&copy)?;
        for (folder, time) in stamp["directories"].as_object_mut().into_iter().flatten() {
            if let Ok(found) = copy.join(folder).metadata() {
                *time = found.created().map_or(json!(found.ino()), |created| json!(created));
            }
        }
        muleteer_os::replace(
            &path_map.path(record)?.join("uv_cache.json"),
            stamp.to_string().as_bytes(),
        )
        .ok()
    };
    for (record, source) in editables(original) {
        restamp(&record, &source);
    }
}

fn last_changed(package: &Path) -> Option<Value> {
    let times = UV_KEYS.iter().filter_map(|key| {
        let found = package.join(key).metadata().ok()?;
        Some(Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?))
    });
    Some(json!(SystemTime::UNIX_EPOCH + times.max()?))
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
