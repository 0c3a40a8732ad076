//! Runs a script on Claude Code's own workflow runtime, for comparison.

use serde_json::json;

use crate::{Reply, Request};

const WORKFLOW: &str = "Workflow";

/// A model that has Claude Code run the file `script`, and leaves the script's agents to `agents`.
///
/// The model's final answer, which `claude -p` prints, is the script's result as JSON.
pub fn workflow_host(
    script: String,
    agents: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let call = Reply::call(WORKFLOW, json!({ "scriptPath": script }));
    move |request| {
        // Only the main conversation is offered that tool.
        if !request.tool_names().contains(&WORKFLOW) {
            agents(request)
        } else if request.turn() == 0 {
            call.clone()
        } else {
            // A quick script's result may come along with other messages.
            let results = request.tool_results();
            let mut texts = request.user_texts().chain(results.iter().map(|it| it.text.as_str()));
            Reply::text(texts.find_map(result).unwrap_or("No result yet."))
        }
    }
}

fn result(notification: &str) -> Option<&str> {
    Some(notification.split_once("<result>")?.1.rsplit_once("</result>")?.0)
}
