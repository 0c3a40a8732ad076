//! Turns the project's absolute paths into the worktree's.

use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use url::Url;

/// Pairs of a folder and its counterpart, the innermost folder first.
#[derive(Clone, Debug, Default)]
pub(super) struct PathMap(Vec<(PathBuf, PathBuf)>);

impl PathMap {
    pub(super) fn add(&mut self, from: &Path, to: &Path) {
        let at = self.0.partition_point(|(known, _)| known.iter().count() > from.iter().count());
        self.0.insert(at, (from.to_owned(), to.to_owned()));
    }

    /// The counterpart of `path`, or else of its canonical form.
    pub(super) fn path(&self, path: &Path) -> Option<PathBuf> {
        let moved = |path: &Path| {
            let inside = |(from, to): &(PathBuf, PathBuf)| {
                Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
            };
            self.0.iter().find_map(inside)
        };
        moved(path).or_else(|| moved(&path.canonicalize().ok().filter(|_| path.is_absolute())?))
    }

    /// `text` with each path and file URL replaced by its counterpart.
    pub(super) fn text(&self, text: &[u8]) -> Vec<u8> {
        let url = |path| Url::from_file_path(path).ok().map(|url| String::from(url).into_bytes());
        let plain = |path: &PathBuf| path.as_os_str().as_bytes().to_vec();
        let pairs = self.0.iter().flat_map(|(from, to)| {
            url(from).zip(url(to)).into_iter().chain([(plain(from), plain(to))])
        });
        let pairs = Vec::from_iter(pairs);

        let (mut moved, mut rest) = (Vec::with_capacity(text.len()), text);
        while let Some((&byte, after)) = rest.split_first() {
            // `/app` must not match in `/srv/app`, `/app-old` or `/app/../other`.
            let is_whole = |(from, _): &&(Vec<u8>, Vec<u8>)| {
                let after = rest.strip_prefix(&from[..]);
                after.is_some_and(|after| !is_in_name(after.first()) && !after.starts_with(b"/../"))
            };
            match pairs.iter().find(is_whole).filter(|_| !is_in_name(moved.last())) {
                Some((from, to)) => {
                    moved.extend(to);
                    rest = &rest[from.len()..];
                }
                None => {
                    moved.push(byte);
                    rest = after;
                }
            }
        }
        moved
    }
}

fn is_in_name(byte: Option<&u8>) -> bool {
    byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte > 127 || b"._-+@%".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move() {
        let mut path_map = PathMap::default();
        path_map.add("/app".as_ref(), "/my tree".as_ref());
        path_map.add("/app/env".as_ref(), "/copy".as_ref());
        let text = b"/app/src:/srv/app:/app-old '/app' /app/env/bin file:///app/x";
        assert_eq!(
            String::from_utf8(path_map.text(text)).unwrap(),
            "/my tree/src:/srv/app:/app-old '/my tree' /copy/bin file:///my%20tree/x"
        );
    }
}
