//! The `write` tool.

use std::io::{self, Read};
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::ToolOutput;
use muleteer_core::text::counted;
use muleteer_gate::Action;
use serde_json::json;

use crate::arguments::{Arguments, PATH};
use crate::disk;
use crate::job::{Context, Job, Result, Target, Tool};
use crate::secrets::REDACTED;

pub(crate) static TOOL: Tool = Tool {
    name: "write",
    aliases: &[],
    description: "Create a file and its folders, or replace all of its content.",
    parameters: || {
        json!({ "type": "object", "required": ["path", "content"], "properties": {
            "path": { "type": "string" },
            "content": { "type": "string" },
        }})
    },
    mutates: true,
    parse,
};

struct Write {
    target: Target,
    content: String,
}

fn parse(arguments: Arguments<'_>, context: &Context) -> Result<Box<dyn Job>> {
    let path = arguments.text(PATH)?;
    if path.ends_with('/') {
        return Err(format!(
            "{path} names a folder. Name a file in it: its folders are made for you."
        ));
    }
    let content = match arguments.get(&["content"]) {
        // Asked for a JSON file, some models send the value and not its text.
        Some(value) if value.is_object() || value.is_array() => format!("{value:#}\n"),
        _ => arguments.text(&["content"])?.into_owned(),
    };
    Ok(Box::new(Write { target: context.target(&path)?, content }))
}

impl Write {
    fn holds_a_secret(&self, context: &Context) -> bool {
        let text =
            disk::open(&self.target.real).and_then(|file| io::read_to_string(file.take(1 << 20)));
        text.is_ok_and(|text| context.secrets.are_in(&text))
    }
}

#[async_trait]
impl Job for Write {
    fn action(&self) -> Action<'_> {
        Action::Write { path: &self.target.named, text: &self.content }
    }

    fn subject(&self) -> &str {
        &self.target.given
    }

    async fn run(self: Box<Self>, context: Arc<Context>) -> Result<ToolOutput> {
        let _lock = disk::lock(&self.target.real).await;
        if self.content.contains(REDACTED) && self.holds_a_secret(&context) {
            let name = &self.target.given;
            return Err(format!(
                "{name} holds a key that you see as {REDACTED}, and would lose it. Use edit around it."
            ));
        }
        // No more than one reply's worth of text, which costs less to write than to hand to a thread.
        disk::save(&self.target, self.content.as_bytes(), &context)?;
        Ok(ToolOutput::text(format!(
            "Wrote {} to {}.",
            counted(self.content.len(), "byte"),
            self.target.given
        )))
    }
}
