//! The `edit` tool.

mod encoding;
mod indentation;
mod locate;
mod splice;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::ToolOutput;
use muleteer_core::text::counted;
use muleteer_gate::Action;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::encoding::Encoding;
use self::splice::{Edit, Edited};
use crate::arguments::{Arguments, PATH};
use crate::disk;
use crate::job::{Context, Job, Result, Target, Tool, blocking};

const MAX_FILE_BYTES: u64 = 16 << 20;

const OLD: &[&str] = &["oldText", "old_string", "old_text", "oldString"];
const NEW: &[&str] = &["newText", "new_string", "new_text", "newString"];

pub(crate) static TOOL: Tool = Tool {
    name: "edit",
    aliases: &["MultiEdit"],
    description: "Replace text in a file. Each oldText must occur once in the file as it was before this call, \
                  and overlap no other. Leave out read's line numbers. All edits apply, or none.",
    parameters: || {
        json!({ "type": "object", "required": ["path", "edits"], "properties": {
            "path": { "type": "string" },
            "edits": { "type": "array", "items": { "type": "object", "required": ["oldText", "newText"], "properties": {
                "oldText": { "type": "string" },
                "newText": { "type": "string" },
                "replaceAll": { "type": "boolean", "description": "Replace every occurrence" },
            }}},
        }})
    },
    mutates: true,
    parse,
};

struct Revision {
    target: Target,
    edits: Vec<Edit>,
    /// The new text of them all.
    added: String,
    /// Claude Code's edits each see the result of the one before. Pi's all see the original.
    in_turn: bool,
}

fn parse(arguments: Arguments<'_>, context: &Context) -> Result<Box<dyn Job>> {
    let target = context.target(&arguments.text(PATH)?)?;
    let listed = arguments.get(&["edits"]);
    // Some models send the list as a string of JSON.
    let decoded: Option<Value> = listed.and_then(|list| serde_json::from_str(list.as_str()?).ok());
    let mut entries = match decoded.as_ref().or(listed) {
        Some(Value::Array(entries)) => entries.iter().collect(),
        entry => Vec::from_iter(entry),
    };
    entries.extend(arguments.get(OLD).map(|_| arguments.object));
    if entries.is_empty() || !entries.iter().all(|entry| entry.is_object()) {
        return Err(
            r#"Give `edits` as a list such as [{"oldText": "...", "newText": "..."}]."#.to_owned()
        );
    }

    let in_turn = arguments.called_as == "MultiEdit" || entries[0].get("old_string").is_some();
    let edits = entries.into_iter().map(|object| {
        let entry = Arguments { object, ..arguments };
        Ok(Edit::new(
            &entry.text(OLD)?,
            &entry.text(NEW)?,
            entry.flag(&["replaceAll", "replace_all"])?,
        ))
    });
    let edits: Vec<Edit> = edits.collect::<Result<_>>()?;
    let added = edits.iter().flat_map(|edit| [edit.new.as_str(), "\n"]).collect();
    Ok(Box::new(Revision { target, edits, added, in_turn }))
}

#[async_trait]
impl Job for Revision {
    fn action(&self) -> Action<'_> {
        Action::Write { path: &self.target.named, text: &self.added }
    }

    fn subject(&self) -> &str {
        &self.target.given
    }

    async fn run(self: Box<Self>, context: Arc<Context>) -> Result<ToolOutput> {
        let lock = disk::lock(&self.target.real).await;
        blocking(move |abandoned| {
            let _lock = lock;
            self.apply(&context, abandoned).map(ToolOutput::text)
        })
        .await
    }
}

impl Revision {
    fn apply(&self, context: &Context, abandoned: &CancellationToken) -> Result<String> {
        let name = &self.target.given;
        let refuse = |reason: String| format!("{name} was not changed. {reason}");
        let (encoding, before) = Encoding::decode(self.load()?).map_err(refuse)?;
        self.edits.iter().try_for_each(|edit| encoding.admit(&edit.new)).map_err(refuse)?;
        let Edited { text, places, forgiven } =
            splice::apply(&before, &self.edits, self.in_turn, &context.secrets).map_err(refuse)?;
        if text == before {
            return Err(refuse(
                "The new text is the same as what is there. Read the file, and send a change."
                    .into(),
            ));
        }
        if !abandoned.is_cancelled() {
            disk::save(&self.target, &encoding.encode(&text), context)?;
        }
        let note = if forgiven {
            " The old text differed in whitespace or quotes, and the file's were kept."
        } else {
            ""
        };
        Ok(format!("Edited {name} in {}.{note}", counted(places, "place")))
    }

    fn load(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match disk::open(&self.target.real)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
            Ok(_) => Err(format!(
                "{} is over {} MiB. Change it with a command.",
                self.target.given,
                MAX_FILE_BYTES >> 20
            )),
            // An empty old text is how Claude Code's tool creates a file.
            Err(error)
                if error.kind() == std::io::ErrorKind::NotFound && self.edits[0].old.is_empty() =>
            {
                Ok(bytes)
            }
            Err(error) => Err(disk::explain(&self.target, "edit", &error)),
        }
    }
}
