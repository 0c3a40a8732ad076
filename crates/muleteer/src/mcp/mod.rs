//! `mcp`: Muleteer's runs as tools for another agent.

mod answer;
mod call;
mod server;
mod start;
mod tools;

use clap::Subcommand;
use muleteer_app::{App, STACK_BYTES};
use muleteer_core::{Fault, FaultKind};
use rmcp::ServiceExt as _;
use rmcp::service::ServerInitializeError;

use self::server::Server;
use self::start::Program;
use crate::exit::Exit;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Serve Muleteer's runs to another agent, over MCP on stdio
    ///
    /// `muleteer install claude` sets Claude Code up to start this. Runs outlive the server.
    Mcp,
}

pub(crate) fn dispatch(Command::Mcp: Command, app: &App, trust: bool) -> Result<Exit, Fault> {
    let cannot_start =
        |error| Fault::new(FaultKind::Workspace, format!("cannot start the server: {error}"));
    let server = Server::new(app.clone(), Program::this(trust).map_err(cannot_start)?);
    // `plan` runs a script on whichever thread takes the call.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let served = runtime.block_on(serve(server));
    // A call may still be waiting, for a host that has gone.
    runtime.shutdown_background();
    served.map(|()| Exit::Ok)
}

async fn serve(server: Server) -> Result<(), Fault> {
    match server.serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(|error| {
            Fault::new(FaultKind::Internal, format!("the server failed: {error}"))
        }),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => {
            Err(Fault::new(FaultKind::Usage, format!("the MCP handshake failed: {error}"))
                .hint("an MCP host starts this command; `muleteer install claude` sets one up"))
        }
    }
}
