//! The model protocols: Anthropic Messages and OpenAI Chat Completions, streamed.
//!
//! [`Client::complete`] sends a transcript and gives one whole turn, or a fault that is already
//! classified. It never retries: that is the engine's job. This crate is internal to Muleteer.
//!
//! On the way out, `history` fits the transcript to the model and the protocol's `request` module
//! writes it. On the way back, `body` hands events to the protocol's `reply` module, which fills a
//! `draft`; the draft alone decides whether they made a turn.

mod body;
mod client;
mod completions;
mod draft;
mod endpoint;
mod estimate;
mod family;
mod fault;
mod foreign;
mod history;
mod listing;
mod messages;

pub use client::{Client, Options};
use muleteer_core::{Fault, Host, Message, Thinking, ToolSpec, Turn, Usage};

/// What a model is asked.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// The system prompt, which may be empty.
    pub system: &'a str,
    /// The conversation so far. Its turns may come from any model, on either protocol.
    pub messages: &'a [Message],
    /// What the model may call. It is never made to.
    pub tools: &'a [ToolSpec],
    /// Moved to the nearest level that the model has. Absent leaves it to the provider.
    pub thinking: Option<Thinking>,
    /// Hears the reply as it comes, and may end it.
    pub listener: Option<&'a dyn Host>,
}

impl Request<'_> {
    /// Tells the listener of a piece of the reply. See [`Host::hear`].
    pub fn hear(&self, piece: &str) -> Result<(), Fault> {
        self.listener.map_or(Ok(()), |listener| listener.hear(piece))
    }
}

/// A whole reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// It has text or a tool call, unless it is truncated.
    pub turn: Turn,
    /// Tokens are estimated where the server reports none. The cost is by the model's price, or else the server's.
    pub usage: Usage,
}

/// A request that gave no turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// Why not.
    pub fault: Fault,
    /// What the reply had used by then, which is often nothing.
    pub usage: Usage,
}
