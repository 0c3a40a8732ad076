//! The loopback MCP server from which one process gets its tools and their results.
//!
//! It runs nothing. A request names a call by its id, and waits for the result of the call that the
//! transcript has under that id. So even the token lets nobody run a tool.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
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

/// Claude Code sends a call's id under this key, and the extension for pi does as it does.
const CALL_ID: &str = "claudecode/toolUseId";
const PROTOCOL_VERSION: &str = "2025-06-18";
/// Clients give up on a silent connection long before a slow tool ends.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// What a program wants, or has to tell.
pub(super) enum Visit {
    /// It has fetched the tools.
    Listed,
    /// It waits for the result of the call with this id.
    Asked(String, oneshot::Sender<ToolResult>),
    /// The provider answered with this status and these headers.
    Responded(u16, Vec<(String, String)>),
}

/// Dropping it stops it.
pub(super) struct Server {
    pub(super) url: String,
    pub(super) token: String,
    pub(super) visits: mpsc::UnboundedReceiver<Visit>,
    _task: JoinSet<io::Result<()>>,
}

struct Shared {
    authorization: String,
    tools: Value,
    visits: mpsc::UnboundedSender<Visit>,
}

impl Server {
    pub(super) async fn start(tools: &[ToolSpec]) -> io::Result<Self> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let token = format!("{:032x}", u128::from_le_bytes(random));
        let (sender, visits) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            authorization: format!("Bearer {token}"),
            tools: tools.iter().map(describe).collect(),
            visits: sender,
        });
        let app = Router::new()
            .route("/mcp", post(answer))
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(shared.clone(), admit))
            .with_state(shared);

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let mut task = JoinSet::new();
        task.spawn(async { axum::serve(listener, app).await });
        Ok(Self { url, token, visits, _task: task })
    }
}

async fn admit(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    if request.headers().get(AUTHORIZATION).is_some_and(|given| *given == shared.authorization) {
        next.run(request).await
    } else {
        StatusCode::FORBIDDEN.into_response()
    }
}

async fn answer(State(shared): State<Arc<Shared>>, Json(request): Json<Value>) -> Response {
    let (id, params) = (&request["id"], &request["params"]);
    let tell = |visit| drop(shared.visits.send(visit));
    let result = match (request["method"].as_str(), params["_meta"][CALL_ID].as_str()) {
        (Some("initialize"), _) => json!({
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "muleteer", "version": env!("CARGO_PKG_VERSION") },
        }),
        (Some("ping"), _) => json!({}),
        (Some("tools/list"), _) => {
            tell(Visit::Listed);
            json!({ "tools": shared.tools })
        }
        (Some("tools/call"), Some(call)) => {
            let (sender, result) = oneshot::channel();
            tell(Visit::Asked(call.to_owned(), sender));
            return when_ready(id.clone(), result);
        }
        (Some("muleteer/responded"), _) => {
            if let Ok((status, headers)) = serde_json::from_value(params["response"].clone()) {
                tell(Visit::Responded(status, headers));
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

/// A body of spaces, which JSON allows, until `result` comes.
fn when_ready(id: Value, result: oneshot::Receiver<ToolResult>) -> Response {
    let pieces = futures::stream::unfold(Some((id, result)), |waiting| async {
        let (id, mut result) = waiting?;
        let (piece, waiting) = match tokio::time::timeout(KEEP_ALIVE, &mut result).await {
            Ok(result) => (success(&id, outcome(&result.ok()?)).to_string(), None),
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

fn outcome(result: &ToolResult) -> Value {
    json!({ "content": content(result), "isError": result.is_error })
}

/// A result's parts as MCP has them. So does pi.
pub(crate) fn content(result: &ToolResult) -> Value {
    let of_part = |part: &Part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image { media_type, data } => {
            json!({ "type": "image", "mimeType": media_type, "data": data })
        }
    };
    result.content.iter().map(of_part).collect()
}
