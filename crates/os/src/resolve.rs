//! Resolves the links in a path.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

/// The most links that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// The absolute `path` with no link, `.` or `..` left in it.
///
/// Unlike [`Path::canonicalize`], it follows dangling links and passes through folders that do not
/// exist yet. Act on the result, since it is what the gate judges.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    if !path.is_absolute() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "the path is not absolute"));
    }
    let mut real = PathBuf::new();
    follow(&mut real, path, &mut 0)?;
    Ok(if cfg!(target_os = "macos") { with_stored_case(real) } else { real })
}

/// Like [`resolve`], but gives `path` unchanged if it cannot be resolved.
pub fn resolve_or_keep(path: &Path) -> PathBuf {
    resolve(path).unwrap_or_else(|_| path.to_owned())
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::Prefix(_) | Component::RootDir => real.push(component),
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::Normal(name) => {
                real.push(name);
                if let Some(target) = link_target(real)? {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(io::Error::other("its symbolic links form a loop"));
                    }
                    real.pop();
                    follow(real, &target, links)?;
                }
            }
        }
    }
    Ok(())
}

fn link_target(path: &Path) -> io::Result<Option<PathBuf>> {
    path.read_link().map(Some).or_else(|error| match error.kind() {
        // The first is how the system says "not a link".
        ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        _ => Err(error),
    })
}

/// Where names ignore case, `STATE/x` must be judged as `state/x`.
fn with_stored_case(path: PathBuf) -> PathBuf {
    let respelled = path.ancestors().find_map(|existing| {
        let mut stored = existing.canonicalize().ok()?;
        stored.extend(path.strip_prefix(existing).ok()?);
        Some(stored)
    });
    respelled.unwrap_or(path)
}
