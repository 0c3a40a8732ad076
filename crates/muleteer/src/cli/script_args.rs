//! The flags that make up a script's `args`.

use clap::Args;
use muleteer_core::{Fault, FaultKind, text};
use serde_json::{Map, Value};

use super::values::pair;

/// The journal stores `args` inside other JSON, and its parser limits the depth.
const MAX_DEPTH: usize = 100;

#[derive(Debug, Default, Args)]
pub(crate) struct ScriptArgs {
    /// The script's `args`: JSON if it is an object or an array, and otherwise text
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    args: Option<String>,
    /// Set one field of `args` to this text. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    arg: Vec<(String, String)>,
    /// Set one field of `args` to a file's text. May be repeated
    #[arg(long, value_name = "KEY=PATH", value_parser = pair)]
    arg_file: Vec<(String, String)>,
    /// Short for --arg-file brief=PATH
    #[arg(long, hide = true, value_name = "PATH")]
    brief: Option<String>,
    /// Short for --arg style=VALUE
    #[arg(long, hide = true, value_name = "VALUE")]
    style: Option<String>,
}

impl ScriptArgs {
    /// As if only `--args` were given.
    pub(crate) fn whole(args: Option<String>) -> Self {
        Self { args, ..Self::default() }
    }

    /// The script's `args`, or `None` if no flag was given. Calls `warn` if malformed JSON is taken
    /// as text.
    pub(crate) fn into_value(mut self, warn: impl FnOnce(&str)) -> Result<Option<Value>, Fault> {
        self.arg.extend(self.style.map(|style| ("style".to_owned(), style)));
        self.arg_file.extend(self.brief.map(|brief| ("brief".to_owned(), brief)));
        let whole = self.args.map(|text| json_or_text(text, warn)).transpose()?;
        if self.arg.is_empty() && self.arg_file.is_empty() {
            return Ok(whole);
        }
        let Value::Object(mut fields) = whole.unwrap_or_else(|| Map::new().into()) else {
            return Err(Fault::new(
                FaultKind::Usage,
                "`--arg` and `--arg-file` add to an object, and `--args` is not one",
            )
            .hint("leave `--args` out, or give it a JSON object"));
        };
        fields.extend(self.arg.into_iter().map(|(key, text)| (key, text.into())));
        for (key, path) in self.arg_file {
            fields.insert(key, read_text(&path)?.into());
        }
        Ok(Some(fields.into()))
    }
}

fn json_or_text(text: String, warn: impl FnOnce(&str)) -> Result<Value, Fault> {
    let trimmed = text.trim_start_matches('\u{feff}').trim();
    if !trimmed.starts_with(['{', '[']) {
        return Ok(text.into());
    }
    match serde_json::from_str(trimmed) {
        Ok(value) if depth(&value) <= MAX_DEPTH => Ok(value),
        // serde_json's own limit is a little deeper, and it has no error code for it.
        Err(error) if !error.to_string().starts_with("recursion limit") => {
            warn(&format!("`--args` is not JSON ({error}), so the script gets it as text"));
            Ok(text.into())
        }
        _ => Err(Fault::new(
            FaultKind::Usage,
            format!("`--args` is nested more than {MAX_DEPTH} deep"),
        )),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn read_text(path: &str) -> Result<String, Fault> {
    let unreadable = |cause: String| {
        Fault::new(FaultKind::Usage, format!("`--arg-file` cannot read {path}: {cause}"))
    };
    let bytes = std::fs::File::open(path).and_then(text::bounded);
    let bytes = bytes.map_err(|error| unreadable(error.to_string()))?;
    text::decode(&bytes)
        .map_err(|good| unreadable(format!("line {} is not UTF-8", good.matches('\n').count() + 1)))
}
