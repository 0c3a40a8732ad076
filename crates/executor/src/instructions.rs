//! A project's standing instructions: AGENTS.md, CLAUDE.md, their `@` imports and `.claude/rules`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{AttemptEvent, Host, Place, text};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Machine;

const PROJECT_FILES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_BYTES: u64 = 256 * 1024;

const HEADING: &str = "Follow these instructions. A rule with `paths` in its front matter applies only to those files.";

/// The instructions of each working directory. They are read once, so that all steps share one prompt cache.
#[derive(Default)]
pub(crate) struct InstructionCache(Mutex<HashMap<PathBuf, Arc<OnceCell<Arc<str>>>>>);

impl InstructionCache {
    /// The first step to need the instructions reports to its `host` what was left out of them.
    pub(crate) async fn get(
        &self,
        machine: &Machine,
        project: &Place,
        host: &dyn Host,
    ) -> Arc<str> {
        let cell = self.0.lock().entry(project.cwd.clone()).or_default().clone();
        let load = || async {
            let (project, claude, home) =
                (project.clone(), machine.claude.clone(), machine.home.clone());
            let load = move || Instructions::load(&project, claude.as_deref(), home.as_deref());
            let Instructions { text, notices } = muleteer_os::blocking(load).await;
            for notice in notices {
                host.emit(AttemptEvent::Notice(notice)).await;
            }
            text.into()
        };
        cell.get_or_init(load).await.clone()
    }
}

/// The instructions as one section of the system prompt.
#[derive(Debug, Default)]
struct Instructions {
    /// Empty if there are none.
    text: String,
    /// What was left out, and why.
    notices: Vec<String>,
}

impl Instructions {
    /// Reads the user's instructions, then the project's from its root down to the working directory.
    fn load(place: &Place, claude: Option<&Path>, home: Option<&Path>) -> Self {
        let mut reader =
            Reader { found: Self::default(), seen: HashSet::new(), root: &place.root, home };
        if let Some(claude) = claude {
            for file in [claude.join("CLAUDE.md")].into_iter().chain(rules(&claude.join("rules"))) {
                reader.include(&file, Author::User, 0);
            }
        }
        let folders: Vec<&Path> =
            place.cwd.ancestors().take_while(|folder| folder.starts_with(&place.root)).collect();
        for folder in folders.into_iter().rev() {
            for file in PROJECT_FILES
                .iter()
                .map(|name| folder.join(name))
                .chain(rules(&folder.join(".claude/rules")))
            {
                reader.include(&file, Author::Project, 0);
            }
        }
        if !reader.found.text.is_empty() {
            reader.found.text.insert_str(0, HEADING);
        }
        reader.found
    }
}

/// Who wrote a file. A cloned project must not be able to send the user's other files to a model.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Project,
}

struct Reader<'a> {
    found: Instructions,
    seen: HashSet<PathBuf>,
    root: &'a Path,
    home: Option<&'a Path>,
}

impl Reader<'_> {
    fn include(&mut self, file: &Path, author: Author, depth: usize) {
        // `@someone` in prose names no file, and is no error.
        let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else { return };
        if !self.seen.insert(real.clone()) {
            return;
        }
        let shown = real.strip_prefix(self.root).unwrap_or(&real).display();
        let content = match self.read(&real, author) {
            Ok(content) => content,
            Err(reason) => {
                return self
                    .found
                    .notices
                    .push(format!("{shown} is left out of the instructions: {reason}"));
            }
        };
        self.found.text +=
            &format!("\n\n<instructions from=\"{shown}\">\n{}\n</instructions>", content.trim());
        if depth < MAX_IMPORT_DEPTH {
            for import in imports(&content) {
                let target = match (import.strip_prefix("~/"), self.home) {
                    (Some(rest), Some(home)) => home.join(rest),
                    _ => real.with_file_name(import),
                };
                self.include(&target, author, depth + 1);
            }
        }
    }

    fn read(&self, real: &Path, author: Author) -> Result<String, String> {
        if author == Author::Project && !real.starts_with(self.root) {
            return Err("it is outside the project".to_owned());
        }
        if muleteer_gate::is_named_as_secret(real.strip_prefix(self.root).unwrap_or(real)) {
            return Err("it may hold secrets".to_owned());
        }
        let size = real.metadata().map_err(|error| error.to_string())?.len();
        if self.found.text.len() as u64 + size > MAX_BYTES {
            return Err(format!("instructions are limited to {} KiB in all", MAX_BYTES / 1024));
        }
        let bytes = fs::read(real).map_err(|error| error.to_string())?;
        let content =
            text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
        Ok(content.replace("\r\n", "\n"))
    }
}

/// The Markdown files below `folder`, in a stable order.
fn rules(folder: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .follow_links(true)
        .sort_by_file_path(Ord::cmp)
        .build();
    walk.flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

/// The paths that `markdown` imports with `@`, outside code.
fn imports(markdown: &str) -> impl Iterator<Item = &str> {
    let mut fenced = false;
    let prose = markdown.lines().filter(move |line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        fenced ^= is_fence;
        !fenced && !is_fence
    });
    prose
        .flat_map(|line| line.split('`').step_by(2))
        .flat_map(str::split_whitespace)
        .filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'))
        .map(|path| path.trim_end_matches(['.', ',', ';', ':', ')', '*']))
        .filter(|path| !path.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[(&str, &str)]) -> Instructions {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        for (path, content) in files {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), content).unwrap();
        }
        let place = Place { root: home.join("p"), cwd: home.join("p/sub") };
        Instructions::load(&place, Some(&home.join(".claude")), Some(&home))
    }

    fn bodies(instructions: &Instructions) -> Vec<&str> {
        instructions
            .text
            .lines()
            .skip(1)
            .filter(|line| !line.is_empty() && !line.starts_with('<'))
            .collect()
    }

    #[test]
    fn each_file_comes_once_from_general_to_specific() {
        let found = load(&[
            (".claude/CLAUDE.md", "user @~/mine.md"),
            ("mine.md", "mine"),
            ("p/AGENTS.md", "\u{feff}agents\r\n"),
            ("p/CLAUDE.md", "@AGENTS.md and (@docs/a.md)."),
            ("p/docs/a.md", "a @../CLAUDE.md"),
            ("p/.claude/rules/deep/r.md", "rule"),
            ("p/sub/CLAUDE.md", "sub"),
            ("p/other/CLAUDE.md", "other"),
        ]);
        let expected = [
            "user @~/mine.md",
            "mine",
            "agents",
            "@AGENTS.md and (@docs/a.md).",
            "a @../CLAUDE.md",
            "rule",
            "sub",
        ];
        assert_eq!(bodies(&found), expected);
    }

    #[test]
    fn a_project_cannot_import_secrets() {
        let imports = "@~/key @.env @deploy/id_rsa";
        let secrets = ["key", "p/.env", "p/deploy/id_rsa"].map(|path| (path, "private"));
        let found = load(&[&[("p/CLAUDE.md", imports)], &secrets[..]].concat());
        assert_eq!((bodies(&found), found.notices.len()), (vec![imports], 3));
    }

    #[test]
    fn code_and_addresses_are_not_imports() {
        let markdown = "`@a` me@b.c\n```\n@d\n```\nsee @e.md, then **@f**";
        assert_eq!(imports(markdown).collect::<Vec<_>>(), ["e.md", "f"]);
    }
}
