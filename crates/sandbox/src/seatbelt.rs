//! A layout as a Seatbelt profile, for macOS. Untested: only its text has been checked.

use std::path::Path;

use crate::Confinement;
use crate::layout::{Access, Layout};

pub(crate) const PROGRAM: &str = "/usr/bin/sandbox-exec";

const HEADER: &str = r#"(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))
"#;

/// Looking a path up needs the metadata of each folder on the way.
const FOOTER: &str = r#"(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write* (regex #"^/dev/(fd/|ttys|dtracehelper)"))
"#;

/// The last rule that matches decides, so the layout's order makes the innermost path win.
pub(crate) fn profile(layout: &Layout, confinement: &Confinement) -> String {
    let mut profile = HEADER.to_owned();
    for (path, access) in &layout.0 {
        let (read, write) = match access {
            Access::Hidden => ("deny", "deny"),
            Access::Read => ("allow", "deny"),
            Access::Write => ("allow", "allow"),
        };
        let place = format!("(subpath {})", quoted(path));
        profile += &format!("({read} file-read* {place})\n({write} file-write* {place})\n");
    }
    profile += FOOTER;
    if !confinement.network {
        profile += "(deny network*)\n";
    }
    profile
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_paths_come_later_and_names_stay_text() {
        let layout = Layout(
            [
                (r#"/p/") (allow default\"#.into(), Access::Hidden),
                ("/p".into(), Access::Write),
                ("/".into(), Access::Read),
            ]
            .into(),
        );
        let rules = r#"(allow file-read* (subpath "/"))
(deny file-write* (subpath "/"))
(allow file-read* (subpath "/p"))
(allow file-write* (subpath "/p"))
(deny file-read* (subpath "/p/\") (allow default\\"))
(deny file-write* (subpath "/p/\") (allow default\\"))
"#;
        let online = Confinement { network: true, ..Confinement::default() };
        assert_eq!(profile(&layout, &online), [HEADER, rules, FOOTER].concat());
        assert!(profile(&layout, &Confinement::default()).ends_with("(deny network*)\n"));
    }
}
