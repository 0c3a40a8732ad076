//! The `todo_write` tool: the agent's own list of what is left, for the user to watch.

use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Todo, TodoStatus, ToolOutput};
use muleteer_gate::Action;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::clip::clip_line;
use crate::context::ToolContext;
use crate::tool::{Invocation, Result, Tool};

const MAX_ITEMS: usize = 100;
const MAX_CHARACTERS: usize = 200;

pub(crate) static TOOL: Tool = Tool {
    name: "todo_write",
    aliases: &["TodoWrite"],
    description: "Replace your to-do list, which the user sees. For long tasks.",
    parameters: || {
        json!({ "type": "object", "required": ["todos"], "properties": {
            "todos": { "type": "array", "items": { "type": "object", "properties": {
                "content": { "type": "string" },
                "status": { "type": "string", "enum": ["pending", "in_progress", "completed"] },
            }}},
        }})
    },
    mutates: false,
    parse,
};

struct ReplaceTodos {
    todos: Vec<Todo>,
    summary: String,
}

fn parse(arguments: Arguments<'_>, context: &ToolContext) -> Result<Box<dyn Invocation>> {
    let items = arguments.structure(&["todos"])?;
    let items = items.as_array().filter(|items| items.len() <= MAX_ITEMS).ok_or_else(|| {
        format!("`todos` must be a list of at most {MAX_ITEMS} items. Send the whole list again.")
    })?;
    let todo = |object: &Value| {
        let item = Arguments { object, ..arguments };
        let content = clip_line(&item.text(&["content"])?, MAX_CHARACTERS, &context.secrets);
        let status = match item.optional_text(&["status"])?.as_deref() {
            None | Some("pending") => TodoStatus::Pending,
            Some("in_progress" | "in-progress") => TodoStatus::InProgress,
            Some("completed" | "done") => TodoStatus::Completed,
            Some(_) => return Err("`status` must be pending, in_progress or completed.".to_owned()),
        };
        Ok(Todo { content, status })
    };
    let todos: Vec<Todo> = items.iter().map(todo).collect::<Result<_>>()?;
    Ok(Box::new(ReplaceTodos { summary: Todo::summary(&todos), todos }))
}

#[async_trait]
impl Invocation for ReplaceTodos {
    fn action(&self) -> Action<'_> {
        Action::Note
    }

    fn subject(&self) -> &str {
        &self.summary
    }

    async fn run(self: Box<Self>, context: Arc<ToolContext>) -> Result<ToolOutput> {
        context.emit(AttemptEvent::Todos(self.todos)).await;
        Ok(ToolOutput::text(format!("Noted: {}", self.summary)))
    }
}
