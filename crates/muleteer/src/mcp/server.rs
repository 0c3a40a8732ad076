//! The protocol's side: listing tools, and giving each call a thread.

use muleteer_app::App;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::answer::Refusal;
use super::call::Call;
use super::start::Executable;
use super::tools;

const INSTRUCTIONS: &str = "Muleteer runs workflows, missions and single agents on the user's own \
    models. `list` names the workflows and the groups of models. `run` and `mission` return at once \
    and work in the background: call `wait` until the status is no longer `running`. Finished steps \
    are saved, so after a failure or an edit use `resume`, and not a new run. Name a group only if \
    the user did. `diff` shows what a run changed. `undo` and `apply` change the user's files, so \
    call them only if the user wants that.";

pub(super) struct Server {
    app: App,
    program: Executable,
}

impl Server {
    pub(super) fn new(app: App, program: Executable) -> Self {
        Self { app, program }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("muleteer", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            tools::ALL.iter().map(tools::ToolEntry::describe).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::ALL.iter().find(|tool| tool.name == request.name).ok_or_else(|| {
            ErrorData::invalid_params(format!("no tool is named `{}`", request.name), None)
        })?;
        let call = Call::new(self.app.clone(), self.program.clone(), context);
        let arguments = request.arguments.unwrap_or_default();
        let result = match tokio::task::spawn_blocking(move || tool.call(arguments, &call)).await {
            Ok(Ok(answer)) => CallToolResult::structured(answer),
            // As a result, since hosts do not show a protocol's errors to their model.
            Ok(Err(Refusal(answer))) => CallToolResult::structured_error(answer),
            Err(defect) => return Err(ErrorData::internal_error(defect.to_string(), None)),
        };
        Ok(result.into())
    }
}
