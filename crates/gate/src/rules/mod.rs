//! YARA rules over commands, new content and tools' output.
//!
//! A rule's `meta` gives its `reason` and `advice`, what it `scans`, its `severity`, and examples
//! that it `catches` and `spares`.

mod examples;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use boreal::compiler::CompilerParams;
use boreal::scanner::ScanParams;
use boreal::{Compiler, Metadata, MetadataValue, Scanner};
use muleteer_core::{Fault, FaultKind, Location, Policy};
use strum::{EnumIter, IntoEnumIterator as _, IntoStaticStr};

pub use self::examples::Example;
use crate::{DISCARD_WORK, Denial};

const SCAN_TIMEOUT: Duration = Duration::from_secs(5);

/// Nothing shorter can match a built-in rule, so a small write never pays for compiling them.
const SHORTEST_MATCH: usize = 12;

type Compiled = LazyLock<Result<Scanner, Fault>>;

static COMMAND: Compiled = LazyLock::new(|| compile(Subject::Command.source()));
static CONTENT: Compiled = LazyLock::new(|| compile(Subject::Content.source()));
static OUTPUT: Compiled = LazyLock::new(|| compile(Subject::Output.source()));

/// What a rule scans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, EnumIter)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Subject {
    Command,
    Content,
    Output,
}

#[derive(Default)]
pub(crate) struct Rules {
    users: Vec<Arc<Scanner>>,
    disabled: Vec<String>,
}

impl Subject {
    fn source(self) -> &'static str {
        match self {
            Self::Command => include_str!("command.yar"),
            Self::Content => include_str!("content.yar"),
            Self::Output => include_str!("output.yar"),
        }
    }

    fn built_in(self) -> Result<&'static Scanner, Denial> {
        let compiled = match self {
            Self::Command => &COMMAND,
            Self::Content => &CONTENT,
            Self::Output => &OUTPUT,
        };
        compiled.as_ref().map_err(Denial::failed)
    }

    /// Whether a rule of the user's scans this subject. By default a rule scans commands and
    /// content.
    fn concerns(self, scanner: &Scanner, meta: &[Metadata]) -> bool {
        let mut named = values(scanner, meta, "scans").peekable();
        if named.peek().is_none() {
            self != Self::Output
        } else {
            named.any(|name| name == <&str>::from(self))
        }
    }
}

impl Rules {
    pub(crate) fn new(policy: &Policy) -> Result<Self, Fault> {
        let users = policy.rules.iter().map(|source| compile(source).map(Arc::new));
        Ok(Self {
            users: users.collect::<Result<_, _>>()?,
            disabled: policy.disabled_rules.clone(),
        })
    }

    /// Denies if a rule matches `text`, preferring a critical one. The user's rules also scan
    /// `written`.
    pub(crate) fn scan(
        &self,
        subject: Subject,
        text: &str,
        written: Option<&str>,
    ) -> Result<(), Denial> {
        let mut found = Vec::new();
        if subject == Subject::Command || text.len() >= SHORTEST_MATCH {
            found = matches(subject.built_in()?, None, text)?;
        }
        for scanner in &self.users {
            for text in written.into_iter().chain([text]) {
                found.extend(matches(scanner, Some(subject), text)?);
            }
        }
        found.retain(|denial| !self.disabled.contains(&denial.rule));
        found.into_iter().min_by_key(|denial| !denial.critical).map_or(Ok(()), Err)
    }
}

/// The names of the built-in rules, which a policy can turn off.
pub fn built_in() -> impl Iterator<Item = &'static str> {
    let lines = Subject::iter().flat_map(|subject| subject.source().lines());
    lines.filter_map(|line| line.strip_prefix("rule ")?.split(' ').next()).chain([DISCARD_WORK])
}

/// The names of the rules in `source`, which came from `file`, or what is wrong with it.
pub fn check(source: &str, file: &std::path::Path) -> Result<Vec<String>, Fault> {
    let scanner = compile(source).map_err(|mut fault| match fault.location.take() {
        Some(location) => fault.at(Location { file: file.into(), ..*location }),
        None => fault,
    })?;
    for rule in scanner.rules() {
        let subjects: Vec<&str> = Subject::iter().map(Into::into).collect();
        if let Some(given) = values(&scanner, rule.metadatas, "scans")
            .find(|name| !subjects.contains(&name.as_str()))
        {
            let message = format!("{}: rule `{}` cannot scan `{given}`", file.display(), rule.name);
            return Err(Fault::new(FaultKind::Settings, message).suggest(&given, subjects));
        }
    }
    Ok(scanner.rules().map(|rule| rule.name.to_owned()).collect())
}

fn compile(source: &str) -> Result<Scanner, Fault> {
    let mut compiler = Compiler::new();
    compiler.set_params(CompilerParams::default().disable_includes(true));
    compiler.add_rules_str(source).map_err(|error| {
        let diagnostic = error.to_diagnostic();
        let offset = diagnostic.labels.first().map_or(0, |label| label.range.start);
        Fault {
            location: Some(Box::new(Location::of_offset("", source, offset))),
            ..Fault::new(
                FaultKind::Settings,
                format!("this is not a YARA rule: {}", diagnostic.message),
            )
            .hint("correct it, or take the file out of `rules`")
        }
    })?;
    let mut scanner = compiler.finalize();
    scanner.set_scan_params(ScanParams::default().timeout_duration(Some(SCAN_TIMEOUT)));
    Ok(scanner)
}

fn matches(scanner: &Scanner, only: Option<Subject>, text: &str) -> Result<Vec<Denial>, Denial> {
    let scanned = scanner.scan_mem(text.as_bytes()).map_err(|(error, _)| Denial::failed(error))?;
    let rules = scanned
        .rules
        .iter()
        .filter(|rule| only.is_none_or(|only| only.concerns(scanner, rule.metadatas)));
    let denials = rules.map(|rule| {
        let meta = |key| values(scanner, rule.metadatas, key).next();
        let reason = meta("reason")
            .or_else(|| meta("description"))
            .unwrap_or_else(|| "this is not allowed".into());
        let advice = meta("advice").unwrap_or_else(|| "do without it".into());
        Denial {
            critical: meta("severity").is_some_and(|severity| severity == "critical"),
            ..Denial::new(rule.name, format!("{reason} (rule {})", rule.name), advice)
        }
    });
    Ok(denials.collect())
}

fn values(scanner: &Scanner, meta: &[Metadata], key: &str) -> impl Iterator<Item = String> {
    let named = meta.iter().filter(move |entry| scanner.get_string_symbol(entry.name) == key);
    named.filter_map(|entry| match entry.value {
        MetadataValue::Bytes(text) => {
            Some(String::from_utf8_lossy(scanner.get_bytes_symbol(text)).into_owned())
        }
        MetadataValue::Integer(_) | MetadataValue::Boolean(_) => None,
    })
}
