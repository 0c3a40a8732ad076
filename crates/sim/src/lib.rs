//! A simulated model gateway on loopback, for tests, benchmarks and `--simulate`.
//!
//! A [`Gateway`] speaks Anthropic Messages, OpenAI Chat Completions and Responses. Its model is a function
//! from a [`Request`] to a [`Reply`], and both read the same on every protocol. [`directed`] and
//! [`demo`] are ready-made models. This crate is internal to Muleteer.

mod claude_code;
mod fuzz;
mod gateway;
mod latch;
mod models;
mod render;
mod reply;
mod request;
mod responses;

pub use claude_code::workflow_host;
pub use fuzz::fuzz;
pub use gateway::Gateway;
pub use latch::Latch;
pub use models::{demo, directed};
pub use reply::Reply;
pub use request::{Request, ToolResult};
