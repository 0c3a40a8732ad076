//! Rules in Claude Code's form, such as `Bash(git diff:*)` and `Read(./secrets/**)`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::shell::Call;
use crate::{Denial, Scope};

/// The rules of one source: the project's settings, or an agent's file.
pub(crate) struct Permissions {
    source: String,
    commands: PermissionList<String>,
    reads: PermissionList<FilePattern>,
    writes: PermissionList<FilePattern>,
    hosts: PermissionList<String>,
    agents: PermissionList<String>,
    skills: PermissionList<String>,
}

struct PermissionList<T> {
    /// Unless this is empty, one of these must match.
    allowed: Vec<Permission<T>>,
    denied: Vec<Permission<T>>,
}

struct Permission<T> {
    written: String,
    pattern: T,
}

/// A pattern in gitignore's syntax.
struct FilePattern {
    /// The leading part that has no wildcard.
    folder: PathBuf,
    /// The rest of the pattern. If it is empty or not a valid glob, all of `folder` matches.
    rest: Option<GlobMatcher>,
}

impl Permissions {
    pub(crate) fn new(
        source: &str,
        allowed: Option<&[String]>,
        denied: &[String],
        scope: &Scope,
    ) -> Self {
        let allowed = allowed.unwrap_or_default();
        let files = |pattern: &str| FilePattern::new(pattern, scope);
        Self {
            source: source.to_owned(),
            commands: PermissionList::new(&["Bash"], allowed, denied, str::to_owned),
            hosts: PermissionList::new(
                &["WebFetch", "web_fetch"],
                allowed,
                denied,
                str::to_lowercase,
            ),
            agents: PermissionList::new(
                &["Agent", "Task", "spawn"],
                allowed,
                denied,
                str::to_owned,
            ),
            skills: PermissionList::new(&["Skill"], allowed, denied, str::to_owned),
            reads: PermissionList::new(&["Read"], allowed, denied, files),
            writes: PermissionList::new(&["Edit", "MultiEdit", "Write"], allowed, denied, files),
        }
    }

    pub(crate) fn check_read(&self, path: &Path) -> Result<(), Denial> {
        self.check_list(&self.reads, || path.display().to_string(), |files| files.holds(path))
    }

    pub(crate) fn check_write(&self, path: &Path) -> Result<(), Denial> {
        self.check_list(&self.writes, || path.display().to_string(), |files| files.holds(path))
    }

    pub(crate) fn check_fetch(&self, host: &str) -> Result<(), Denial> {
        let matches = |pattern: &String| {
            wildcard_matches(
                pattern.trim_start_matches("domain:").trim(),
                host.trim_end_matches('.'),
            )
        };
        self.check_list(&self.hosts, || host.to_owned(), matches)
    }

    pub(crate) fn check_spawn(&self, agent: &str) -> Result<(), Denial> {
        let matches =
            |names: &String| names.split(',').any(|name| wildcard_matches(name.trim(), agent));
        self.check_list(&self.agents, || format!("the agent type `{agent}`"), matches)
    }

    pub(crate) fn check_skill(&self, skill: &str) -> Result<(), Denial> {
        let matches = |pattern: &String| command_matches(pattern, skill);
        self.check_list(&self.skills, || format!("the skill `{skill}`"), matches)
    }

    /// Checks a command's argument, which may not be a path at all. Only denials with a pattern
    /// apply.
    pub(crate) fn check_argument(&self, path: &Path) -> Result<(), Denial> {
        let narrow = self.reads.denied.iter().filter(|entry| entry.written.contains('('));
        self.check_denied(narrow, |files| files.holds(path))
    }

    pub(crate) fn check_call(&self, call: &Call) -> Result<(), Denial> {
        if self.commands.allowed.is_empty() && self.commands.denied.is_empty() {
            return Ok(());
        }
        let spellings = call.spellings();
        self.check_denied(&self.commands.denied, |pattern| {
            spellings.iter().any(|line| command_matches(pattern, line))
        })?;
        if call.needs_listing() {
            let line = call.line();
            self.check_list(
                &self.commands,
                || format!("`{}`", call.summary()),
                |pattern| command_matches(pattern, &line),
            )?;
        }
        Ok(())
    }

    /// The unreadable paths that a sandbox can hide, since they have no wildcard.
    pub(crate) fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        let plain = self.reads.denied.iter().filter(|entry| entry.pattern.rest.is_none());
        plain.map(|entry| &entry.pattern.folder)
    }

    fn check_list<T>(
        &self,
        list: &PermissionList<T>,
        what: impl FnOnce() -> String,
        matches: impl Fn(&T) -> bool,
    ) -> Result<(), Denial> {
        self.check_denied(&list.denied, &matches)?;
        if list.allowed.is_empty() || list.allowed.iter().any(|entry| matches(&entry.pattern)) {
            return Ok(());
        }
        let listed: Vec<&str> = list.allowed.iter().map(|entry| entry.written.as_str()).collect();
        let reason = format!("{} is not allowed by {}", what(), self.source);
        Err(Denial::new("permissions", reason, format!("keep to {}", listed.join(", "))))
    }

    fn check_denied<'a, T: 'a>(
        &self,
        denied: impl IntoIterator<Item = &'a Permission<T>>,
        matches: impl Fn(&T) -> bool,
    ) -> Result<(), Denial> {
        denied.into_iter().find(|entry| matches(&entry.pattern)).map_or(Ok(()), |entry| {
            let reason = format!("`{}` is denied by {}", entry.written, self.source);
            Err(Denial::new("permissions", reason, "do without it"))
        })
    }
}

impl<T> PermissionList<T> {
    fn new(
        tools: &[&str],
        allowed: &[String],
        denied: &[String],
        compile: impl Fn(&str) -> T,
    ) -> Self {
        let patterns = |entries: &[String]| -> Vec<Permission<String>> {
            let ours = entries.iter().filter_map(|written| {
                let (tool, pattern) = written.split_once('(').unwrap_or((written, "*)"));
                let pattern = pattern.trim().strip_suffix(')').unwrap_or(pattern).trim().to_owned();
                let applies = tools.iter().any(|ours| ours.eq_ignore_ascii_case(tool.trim()));
                (applies || tool == "*").then(|| Permission { written: written.clone(), pattern })
            });
            ours.collect()
        };
        let compiled = |entries: Vec<Permission<String>>| {
            let compile = |Permission::<String> { written, pattern }| Permission {
                written,
                pattern: compile(&pattern),
            };
            entries.into_iter().map(compile).collect()
        };
        let mut allowed = patterns(allowed);
        if allowed.iter().any(|entry| entry.pattern == "*") {
            allowed.clear();
        }
        Self { allowed: compiled(allowed), denied: compiled(patterns(denied)) }
    }
}

impl FilePattern {
    fn new(pattern: &str, Scope { root, home, .. }: &Scope) -> Self {
        let anchored = match (pattern.strip_prefix("//"), pattern.strip_prefix("~/"), home) {
            _ if pattern == "*" => PathBuf::from("/**/*"),
            (Some(absolute), ..) => Path::new("/").join(absolute),
            (_, Some(rest), Some(home)) => home.join(rest),
            _ if pattern.trim_end_matches('/').contains('/') => {
                root.join(pattern.trim_start_matches('/'))
            }
            _ => root.join("**").join(pattern),
        };
        let anchored =
            if anchored.ends_with("**") { anchored.with_file_name("") } else { anchored };
        // The root's own name is never a pattern.
        let base = if anchored.starts_with(root) { root.iter().count() } else { 0 };
        let is_plain =
            |name: &std::ffi::OsStr| !name.to_string_lossy().contains(['*', '?', '[', '{']);
        let plain = base + anchored.iter().skip(base).take_while(|name| is_plain(name)).count();
        let folder: PathBuf = anchored.iter().take(plain).collect();
        let rest: PathBuf = anchored.iter().skip(plain).collect();
        let glob = (rest.to_str().filter(|rest| !rest.is_empty()))
            .and_then(|rest| GlobBuilder::new(rest).literal_separator(true).build().ok());
        Self {
            folder: muleteer_os::resolve(&folder).unwrap_or(folder),
            rest: glob.map(|glob| glob.compile_matcher()),
        }
    }

    fn holds(&self, path: &Path) -> bool {
        path.strip_prefix(&self.folder).is_ok_and(|inner| {
            self.rest.as_ref().is_none_or(|glob| inner.ancestors().any(|part| glob.is_match(part)))
        })
    }
}

/// Whether `line` matches `pattern`, where `*` is anything and a last `:*` or ` *` is any arguments.
pub(crate) fn command_matches(pattern: &str, line: &str) -> bool {
    match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        Some(start) => {
            wildcard_matches(&format!("{start} *"), &format!("{line} "))
                || wildcard_matches(&format!("{start}:*"), line)
        }
        None => wildcard_matches(pattern, line),
    }
}

fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((first, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}
