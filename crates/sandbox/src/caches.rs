//! Where package managers keep what they download.
//!
//! Their settings, and the folders from which they put programs on the `PATH`, are left out.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use muleteer_os::resolve;

use crate::layout::words;
use crate::protocol::Variables;

struct Cache {
    /// Missing folders are created only for those who have this program.
    program: &'static str,
    /// Names the tool's folder, in place of `usual`.
    variable: &'static str,
    /// The tool's folder, from the home folder.
    usual: &'static str,
    /// The folders in it that may be written.
    parts: &'static str,
}

const fn cache(
    program: &'static str,
    variable: &'static str,
    usual: &'static str,
    parts: &'static str,
) -> Cache {
    Cache { program, variable, usual, parts }
}

const CACHES: &[Cache] = &[
    cache("sh", "XDG_CACHE_HOME", ".cache", "."),
    cache("sw_vers", "", "Library/Caches", "."),
    cache("bun", "BUN_INSTALL", ".bun", "install/cache"),
    cache("cargo", "CARGO_HOME", ".cargo", "registry git"),
    cache("dart", "PUB_CACHE", ".pub-cache", "hosted hosted-hashes git _temp"),
    cache("dotnet", "NUGET_PACKAGES", ".nuget/packages", "."),
    cache("go", "GOCACHE", ".cache/go-build", "."),
    cache("go", "GOMODCACHE", "go/pkg/mod", "."),
    cache("go", "GOPATH", "go", "pkg"),
    cache("java", "GRADLE_USER_HOME", ".gradle", ".tmp caches daemon native notifications wrapper"),
    cache("java", "", ".m2", "repository wrapper"),
    cache("npm", "npm_config_cache", ".npm", "."),
    cache("pip", "PIP_CACHE_DIR", ".cache/pip", "."),
    cache("pnpm", "PNPM_HOME", ".local/share/pnpm", "store"),
    cache("uv", "UV_CACHE_DIR", ".cache/uv", "."),
    cache("yarn", "", ".yarn/berry", "."),
];

/// With these, Cargo keeps two builds from unpacking one crate at once.
const CARGO_LOCKS: &str = ".package-cache .package-cache-mutate";

/// The caches that exist or could be created, without those that are `barred`.
pub(crate) fn prepare(
    home: &Path,
    variables: &Variables,
    barred: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut ready = Vec::new();
    for Cache { program, variable, usual, parts } in CACHES {
        let folder = variables.path(variable).unwrap_or_else(|| home.join(usual));
        for path in words(parts, &folder) {
            let Some(path) = settled(&path.components().collect::<PathBuf>(), &ready) else {
                continue;
            };
            let create = || variables.find(program).is_some() && fs::create_dir_all(&path).is_ok();
            if !barred(&path) && (path.exists() || create()) {
                ready.push(path);
            }
        }
        if *program == "cargo" && !barred(&folder) {
            let create = |lock: &PathBuf| lock.exists() || File::create_new(lock).is_ok();
            ready.extend(words(CARGO_LOCKS, &folder).into_iter().filter(create));
        }
    }
    ready
}

/// Where `folder` leads, unless a link on the way lies in a cache, where a command could have put it.
fn settled(folder: &Path, caches: &[PathBuf]) -> Option<PathBuf> {
    let planted = |link: &Path| {
        let parent = link.parent().and_then(|parent| resolve(parent).ok());
        parent.is_none_or(|parent| caches.iter().any(|cache| parent.starts_with(cache)))
    };
    if folder.ancestors().any(|step| step.is_symlink() && planted(step)) {
        return None;
    }
    resolve(folder).ok()
}
