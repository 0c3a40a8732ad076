//! `MERGE`: operations that join the files of several steps after the model has finished.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::HookAction;
use crate::json::{dig, unquoted};
use crate::{StepFiles, schema};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(crate) enum Merge {
    /// Joins the files that `glob` matches, each under a heading.
    Concat { glob: String, to: String, heading: Option<String> },
    /// Copies fields from an object keyed by id onto the rows that have those ids.
    Reconcile(Reconcile),
    /// Sets one top-level key to the content of another file.
    Fold { from: String, to: String, into: String },
    /// Runs a program. The shell does not interpret the arguments.
    Run {
        cmd: String,
        #[serde(default)]
        args: Vec<Value>,
        cwd: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reconcile {
    from: String,
    to: String,
    key: Option<String>,
    /// Each is a name, or `{name, when: {field, equals}}`.
    fields: Vec<Value>,
    array_at: Option<String>,
    from_at: Option<String>,
    schema: Option<String>,
}

const KINDS: [&str; 4] = ["concat", "reconcile", "fold", "run"];

impl Merge {
    /// Reads `{ops: [...]}`. An operation is `{KIND: {fields}}`, or its fields beside `op: KIND`.
    pub(crate) fn read_all(payload: Value) -> Result<Vec<Self>, String> {
        let operations =
            payload.get("ops").unwrap_or(&payload).as_array().ok_or("it has no list `ops`")?;
        let read = |operation: &Value| {
            let nested = KINDS.into_iter().find_map(|kind| Some((kind, operation.get(kind)?)));
            let flat = ["op", "kind", "type"]
                .into_iter()
                .find_map(|key| Some((operation[key].as_str()?, operation)));
            let (kind, fields) =
                nested.or(flat).ok_or_else(|| format!("it is none of {}", KINDS.join(", ")))?;
            Self::deserialize(json!({kind: fields})).map_err(|error| error.to_string())
        };
        let numbered = operations.iter().enumerate();
        numbered
            .map(|(index, operation)| {
                read(operation).map_err(|why| format!("operation {}: {why}", index + 1))
            })
            .collect()
    }

    pub(crate) fn input(&self) -> Option<&str> {
        match self {
            Self::Reconcile(Reconcile { from, .. }) | Self::Fold { from, .. } => Some(from),
            Self::Concat { .. } | Self::Run { .. } => None,
        }
    }

    pub(crate) fn output(&self) -> Option<&str> {
        match self {
            Self::Concat { to, .. }
            | Self::Reconcile(Reconcile { to, .. })
            | Self::Fold { to, .. } => Some(to),
            Self::Run { .. } => None,
        }
    }

    pub(super) fn plan(&self, files: &StepFiles) -> Result<HookAction, String> {
        let project = files.bases.project_dir();
        match self {
            Self::Concat { glob, to, heading } => {
                concat(files, glob, &project.join(to), heading.as_deref().unwrap_or("## {name}"))
            }
            Self::Reconcile(reconcile) => reconcile.plan(files),
            Self::Fold { from, to, into } => {
                let fragment = files.read_json(&project.join(from))?;
                let mut whole = files.read_json(&project.join(to))?;
                let fields =
                    whole.as_object_mut().ok_or(format!("{to} does not hold an object"))?;
                fields.insert(into.clone(), fragment);
                Ok(HookAction::write_json(project.join(to), &whole))
            }
            Self::Run { cmd, args, cwd } => {
                let root = &files.bases.root;
                let expand = |text: &str| {
                    text.replace("{project}", &project.to_string_lossy())
                        .replace("{root}", &root.to_string_lossy())
                };
                let program = if cmd.contains('/') {
                    root.join(expand(cmd)).to_string_lossy().into_owned()
                } else {
                    cmd.clone()
                };
                let arguments = args
                    .iter()
                    .map(|argument| argument.as_str().map_or_else(|| argument.to_string(), expand));
                let words: Vec<String> = [program].into_iter().chain(arguments).collect();
                let folder = root.join(expand(cwd.as_deref().unwrap_or_default()));
                let enter = shell_quoted(["cd", &folder.to_string_lossy()])?;
                let command = shell_quoted(words.iter().map(String::as_str))?;
                Ok(HookAction::Run(format!("{enter} && {command}")))
            }
        }
    }
}

fn shell_quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String, String> {
    shlex::try_join(words).map_err(|error| error.to_string())
}

fn concat(
    files: &StepFiles,
    glob: &str,
    target: &Path,
    heading: &str,
) -> Result<HookAction, String> {
    let (folder, pattern) = glob
        .rsplit_once('/')
        .map_or((Path::new(""), glob), |(folder, name)| (folder.as_ref(), name));
    let pattern = pattern.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    let pattern =
        globset::Glob::new(&pattern).map_err(|error| error.to_string())?.compile_matcher();
    let listing =
        std::fs::read_dir(files.bases.project_dir().join(folder)).into_iter().flatten().flatten();
    let mut matches: Vec<_> = listing
        .filter(|file| {
            pattern.is_match(file.file_name()) && file.path() != target && file.path().is_file()
        })
        .collect();
    matches.sort_by_key(std::fs::DirEntry::file_name);

    let part = |file: &std::fs::DirEntry| {
        let name = file.file_name();
        let heading = heading
            .replace("{name}", &name.to_string_lossy())
            .replace("{path}", &folder.join(&name).to_string_lossy());
        Ok(format!("{heading}\n\n{}\n", files.read_text(&file.path())?.trim_end()))
    };
    match matches.iter().map(part).collect::<Result<Vec<_>, String>>()?.as_slice() {
        [] => Err(format!("nothing matches {glob}")),
        parts => Ok(HookAction::Write(target.to_owned(), parts.join("\n").into())),
    }
}

impl Reconcile {
    fn plan(&self, files: &StepFiles) -> Result<HookAction, String> {
        let project = files.bases.project_dir();
        let (source, mut target) = (
            files.read_json(&project.join(&self.from))?,
            files.read_json(&project.join(&self.to))?,
        );
        let [key, array_at, from_at] =
            [(&self.key, "slot"), (&self.array_at, "slots"), (&self.from_at, "slots")]
                .map(|(given, usual)| given.as_deref().unwrap_or(usual));
        let by_id = dig(&source, from_at).ok_or(format!("{} has no `{from_at}`", self.from))?;
        let rows = target
            .pointer_mut(&format!("/{}", array_at.replace('.', "/")))
            .and_then(Value::as_array_mut);

        for row in rows
            .ok_or(format!("{} has no list `{array_at}`", self.to))?
            .iter_mut()
            .filter_map(Value::as_object_mut)
        {
            let Some(update) = row.get(key).and_then(|id| by_id.get(unquoted(id))) else {
                continue;
            };
            for field in &self.fields {
                let applies = field["when"]["field"]
                    .as_str()
                    .is_none_or(|other| update[other] == field["when"]["equals"]);
                let name = field.as_str().or(field["name"].as_str()).filter(|_| applies);
                row.extend(
                    name.and_then(|name| Some((name.to_owned(), update.get(name)?.clone()))),
                );
            }
        }
        if let Some(path) = &self.schema {
            let validator = schema::validator(&mut files.read_json(&files.bases.locate(path))?)?;
            if let Some(violation) = schema::violations(&validator, &target).first() {
                return Err(format!("{} would not match {path}: {violation}", self.to));
            }
        }
        Ok(HookAction::write_json(project.join(&self.to), &target))
    }
}
