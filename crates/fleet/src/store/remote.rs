//! The git remote that the coordinator and its workers share.

use std::path::Path;
use std::time::Duration;

use muleteer_core::text::headline;
use muleteer_core::{Fault, FaultKind};
use muleteer_workspace::{Git, GitError};

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// A git URL that holds no password.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remote(String);

impl Remote {
    /// Resolves `name`, which is a URL, a path or a remote of the project at `cwd`.
    ///
    /// # Errors
    /// The URL holds a password, or cannot be reached.
    pub async fn find(git: &Git, cwd: &Path, name: &str) -> Result<Self, Fault> {
        let root = muleteer_workspace::locate(cwd).map_or_else(|_| cwd.into(), |place| place.root);
        let own = git.text(&root, &["config", "--get", &format!("remote.{name}.url")]).await;
        let url = own.as_deref().unwrap_or(name);
        let path = cwd.join(url).canonicalize();
        let remote = Self::new(path.as_deref().ok().and_then(Path::to_str).unwrap_or(url))?;
        // Runs outside the project, whose own git settings could make the URL seem to work.
        let arguments = ["ls-remote", "--", remote.url(), "refs/muleteer/none"];
        remote.within(CHECK_TIMEOUT, git.output(Path::new("/"), &arguments, &[])).await?;
        Ok(remote)
    }

    /// Does not contact the remote.
    pub fn new(url: &str) -> Result<Self, Fault> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let user = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
        // Over HTTP, a token often takes the place of the user's name.
        if user.is_some_and(|(user, _)| user.contains(':') || scheme.starts_with("http")) {
            return Err(Fault::new(
                FaultKind::Usage,
                "the fleet's git remote has a sign-in in its URL, which Temporal would store",
            )
            .hint("take it out, and give each machine an SSH key or a git credential helper"));
        }
        Ok(Self(url.to_owned()))
    }

    pub fn url(&self) -> &str {
        &self.0
    }

    /// Awaits `transfer` for at most `limit`. A failure counts as the fleet's, and not a step's.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        transfer: impl Future<Output = Result<T, GitError>>,
    ) -> Result<T, Fault> {
        let why = match tokio::time::timeout(limit, transfer).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(GitError::Spawn(error))) => error.to_string(),
            Ok(Err(GitError::Exit { stderr, .. })) => {
                headline(&Vec::from_iter(stderr.split_whitespace()).join(" "), 300)
            }
            Err(_) => "it does not answer".to_owned(),
        };
        Err(Fault::new(FaultKind::Fleet, format!("cannot use the git remote {}: {why}", self.0))
            .hint("the coordinator and every worker must be able to fetch from it and push to it"))
    }
}

#[cfg(test)]
mod tests {
    use super::Remote;

    #[test]
    fn a_url_may_name_a_user_and_hold_no_secret() {
        for (url, is_taken) in [
            ("git@host:team/a.git", true),
            ("ssh://git@host:22/a.git", true),
            ("https://host/a@b.git", true),
            ("/srv/a.git", true),
            ("https://token@host/a.git", false),
            ("ssh://me:word@host/a.git", false),
        ] {
            assert_eq!(Remote::new(url).is_ok(), is_taken, "{url}");
        }
    }
}
