//! Which projects may have their own settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muleteer_config::Trust;
use muleteer_core::Fault;
use serde::Serialize;

use crate::App;

#[derive(Clone, Debug, Serialize)]
pub struct TrustReport {
    pub project: PathBuf,
    pub trusted: bool,
    /// Whether this operation changed `trusted`.
    pub changed: bool,
}

/// Whether this project is trusted, and the root of every trusted project.
pub fn show(app: &App) -> Result<(TrustReport, BTreeSet<PathBuf>), Fault> {
    let (trust, project) = (Trust::new(&app.folders), app.place.root.clone());
    Ok((
        TrustReport { trusted: trust.covers(&project)?, project, changed: false },
        trust.projects()?,
    ))
}

/// Trusts the project that holds `folder`, or else this one.
pub fn grant(app: &App, folder: Option<&Path>) -> Result<TrustReport, Fault> {
    app.reserve_for_the_user("trust a project")?;
    let project = crate::locate(&folder_or_root(app, folder))?.root;
    Ok(TrustReport { changed: Trust::new(&app.folders).grant(&project)?, project, trusted: true })
}

/// Stops trusting the project that holds `folder`, or else this one. The folder may be gone.
pub fn revoke(app: &App, folder: Option<&Path>) -> Result<TrustReport, Fault> {
    app.reserve_for_the_user("stop trusting a project")?;
    let (trust, folder) = (Trust::new(&app.folders), folder_or_root(app, folder));
    let project = match crate::locate(&folder) {
        Ok(place) if !trust.covers(&folder)? => place.root,
        _ => folder.canonicalize().unwrap_or(folder),
    };
    Ok(TrustReport { changed: trust.revoke(&project)?, project, trusted: false })
}

fn folder_or_root(app: &App, given: Option<&Path>) -> PathBuf {
    given.map_or_else(|| app.place.root.clone(), |folder| app.place.cwd.join(folder))
}
