//! The loopback MCP server from which one process gets its tools and their results.
//!
//! The server runs nothing. A request names a call by its id, and waits for the result that the
//! transcript has under that id. So even a holder of the token cannot run a tool.
//!
//! The JSON-RPC is written out here because `rmcp` keeps a slow call alive only as an event stream,
//! which the extension for pi would then have to parse.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use muleteer_core::{Part, ToolResult, ToolSpec};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

/// The variable that gives a program its token, which is thus in no file and on no command line.
pub(crate) const TOKEN_VARIABLE: &str = "MULETEER_TOOLS_TOKEN";

/// Claude Code sends a call's id under this key, and so does the extension for pi.
const CALL_ID: &str = "claudecode/toolUseId";
const PROTOCOL_VERSION: &str = "2025-06-18";
/// Clients give up on a silent connection long before a slow tool ends.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// What a program asked of the server, or told it.
pub(super) enum ServerEvent {
    /// The program has fetched the tools.
    ToolsListed,
    /// The program waits for the result of the call with this id.
    ResultRequested(String, oneshot::Sender<ToolResult>),
    /// The provider answered with this status and these headers.
    ProviderResponded(u16, Vec<(String, String)>),
    /// The provider sent bytes.
    ProviderAlive,
    /// The provider billed this many dollars for the reply.
    ProviderBilled(f64),
}

/// A running server, which stops when it is dropped.
pub(super) struct ToolServer {
    pub(super) url: String,
    pub(super) token: String,
    pub(super) events: mpsc::UnboundedReceiver<ServerEvent>,
    _task: JoinSet<io::Result<()>>,
}

struct ServerState {
    authorization: String,
    tools: Value,
    events: mpsc::UnboundedSender<ServerEvent>,
}

impl ToolServer {
    pub(super) async fn start(tools: &[ToolSpec]) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let token = hex::encode(random);
        let (sender, events) = mpsc::unbounded_channel();
        let state = Arc::new(ServerState {
            authorization: format!("Bearer {token}"),
            tools: tools.iter().map(describe).collect(),
            events: sender,
        });
        let app = Router::new()
            .route("/mcp", post(handle))
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(state.clone(), authorize))
            .with_state(state);

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let mut task = JoinSet::new();
        task.spawn(async { axum::serve(listener, app).await });
        Ok(Self { url, token, events, _task: task })
    }
}

async fn authorize(
    State(state): State<Arc<ServerState>>,
    request: Request,
    next: Next,
) -> Response {
    if request.headers().get(AUTHORIZATION).is_some_and(|given| *given == state.authorization) {
        next.run(request).await
    } else {
        StatusCode::FORBIDDEN.into_response()
    }
}

async fn handle(State(state): State<Arc<ServerState>>, Json(request): Json<Value>) -> Response {
    let (id, params) = (&request["id"], &request["params"]);
    let notify = |event| drop(state.events.send(event));
    let result = match (request["method"].as_str(), params["_meta"][CALL_ID].as_str()) {
        (Some("initialize"), _) => json!({
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "muleteer", "version": env!("CARGO_PKG_VERSION") },
        }),
        (Some("ping"), _) => json!({}),
        (Some("tools/list"), _) => {
            notify(ServerEvent::ToolsListed);
            json!({ "tools": state.tools })
        }
        (Some("tools/call"), Some(call)) => {
            let (sender, result) = oneshot::channel();
            notify(ServerEvent::ResultRequested(call.to_owned(), sender));
            return keep_alive_until(id.clone(), result);
        }
        (Some("muleteer/responded"), _) => {
            if let Ok((status, headers)) = serde_json::from_value(params["response"].clone()) {
                notify(ServerEvent::ProviderResponded(status, headers));
            }
            json!({})
        }
        (Some("muleteer/alive"), _) => {
            notify(ServerEvent::ProviderAlive);
            json!({})
        }
        (Some("muleteer/usage"), _) => {
            if let Some(dollars) = muleteer_wire::cost::billed(&params["usage"]) {
                notify(ServerEvent::ProviderBilled(dollars));
            }
            json!({})
        }
        _ if id.is_null() => return StatusCode::ACCEPTED.into_response(),
        _ => {
            let error = json!({ "code": -32601, "message": "no such method" });
            return Json(json!({ "jsonrpc": "2.0", "id": id, "error": error })).into_response();
        }
    };
    Json(success(id, result)).into_response()
}

/// A response that sends spaces, which JSON allows, until `result` comes.
fn keep_alive_until(id: Value, result: oneshot::Receiver<ToolResult>) -> Response {
    let pieces = futures::stream::unfold(Some((id, result)), |waiting| async {
        let (id, mut result) = waiting?;
        let (piece, waiting) = match tokio::time::timeout(KEEP_ALIVE, &mut result).await {
            Ok(result) => (success(&id, call_result(&result.ok()?)).to_string(), None),
            Err(_) => (" ".to_owned(), Some((id, result))),
        };
        Some((Ok::<_, Infallible>(Bytes::from(piece)), waiting))
    });
    ([(CONTENT_TYPE, "application/json")], Body::from_stream(pieces)).into_response()
}

fn success(id: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn describe(tool: &ToolSpec) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.parameters,
        // Claude Code would put a long result in a file, which the model could not read.
        "_meta": { "anthropic/maxResultSizeChars": 500_000 },
    })
}

fn call_result(result: &ToolResult) -> Value {
    json!({ "content": content(result), "isError": result.is_error })
}

/// A result's parts in MCP's form, which pi uses too.
pub(crate) fn content(result: &ToolResult) -> Value {
    let of_part = |part: &Part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image { media_type, data } => {
            json!({ "type": "image", "mimeType": media_type, "data": data })
        }
    };
    result.content.iter().map(of_part).collect()
}
