//! What the model answers, or how it fails, in a form that belongs to neither protocol.

use std::time::Duration;

use bytes::Bytes;
use muleteer_core::Tokens;
use serde_json::Value;

use crate::Latch;

/// The answer to one request.
///
/// Start from a turn ([`text`](Self::text), [`call`](Self::call)), a named error such as
/// [`rate_limit`](Self::rate_limit), or exact bytes. Then say when it comes, and how it breaks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stop: Stop,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) form: Form,
    pub(crate) ending: Ending,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) latch: Option<Latch>,
}

#[derive(Clone, Debug)]
pub(crate) enum Block {
    Thinking(String),
    Text(String),
    Call { name: String, arguments: String },
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stop {
    #[default]
    Finished,
    TokenLimit,
    Refusal,
}

/// What the body is made from.
#[derive(Clone, Debug, Default)]
pub(crate) enum Form {
    /// The blocks, streamed if the client asked for that.
    #[default]
    Turn,
    /// The blocks as one document, whatever the client asked for.
    Document,
    /// A status and an error document.
    Error(Error),
    /// A 200 that streams the start of the blocks, and then an error.
    ErrorInStream(Error),
    Verbatim {
        status: u16,
        body: Bytes,
    },
}

/// What becomes of the connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    Cut,
    Dropped,
    Stalled,
    KeptOpen,
}

/// The errors that each protocol has its own words for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Error {
    RateLimit,
    Quota,
    BadKey,
    Overloaded,
    Server,
    UnknownModel,
    ContextOverflow,
    BadRequest,
}

/// Turns. Each reports 20 output tokens, and input tokens by the request's size.
impl Reply {
    /// Says `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self { blocks: vec![Block::Text(text.into())], ..Self::default() }
    }

    /// Calls one tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Calls several tools in one turn.
    pub fn calls<N: Into<String>>(calls: impl IntoIterator<Item = (N, Value)>) -> Self {
        calls
            .into_iter()
            .fold(Self::default(), |reply, (name, arguments)| reply.and_call(name, arguments))
    }

    /// Calls a tool with `arguments` as they stand, which need not be JSON.
    pub fn call_verbatim(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self {
            blocks: vec![Block::Call { name: name.into(), arguments: arguments.into() }],
            ..Self::default()
        }
    }

    /// A well-formed turn with nothing in it.
    pub fn silence() -> Self {
        Self::default()
    }

    /// The model, or its content filter, declines.
    pub fn refusal() -> Self {
        Self { stop: Stop::Refusal, ..Self::default() }
    }

    /// Also calls a tool.
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.blocks.push(Block::Call { name: name.into(), arguments: arguments.to_string() });
        self
    }

    /// Thinks first. On Messages the thought is signed.
    pub fn thinking(mut self, text: impl Into<String>) -> Self {
        self.blocks.insert(0, Block::Thinking(text.into()));
        self
    }

    /// Reports these counts of tokens.
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.tokens(Tokens { input, output, ..Tokens::default() })
    }

    /// Reports these counts of tokens, cached ones included.
    pub fn tokens(self, tokens: Tokens) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Reaches the token limit halfway through its last block, and says so.
    pub fn truncated(self) -> Self {
        Self { stop: Stop::TokenLimit, ..self }
    }

    /// Comes as one JSON document, as from a gateway that ignores `stream`.
    pub fn unstreamed(self) -> Self {
        Self { form: Form::Document, ..self }
    }
}

/// Errors, with the status and the body that each protocol's maker sends.
impl Reply {
    /// Too many requests. See [`retry_after`](Self::retry_after).
    pub fn rate_limit() -> Self {
        Self::named(Error::RateLimit)
    }

    /// The account's money is spent.
    pub fn quota() -> Self {
        Self::named(Error::Quota)
    }

    /// The key is refused.
    pub fn bad_key() -> Self {
        Self::named(Error::BadKey)
    }

    /// The provider is out of capacity.
    pub fn overloaded() -> Self {
        Self::named(Error::Overloaded)
    }

    /// A 500.
    pub fn server_error() -> Self {
        Self::named(Error::Server)
    }

    /// The model is not served.
    pub fn unknown_model() -> Self {
        Self::named(Error::UnknownModel)
    }

    /// The conversation is longer than the window.
    pub fn context_overflow() -> Self {
        Self::named(Error::ContextOverflow)
    }

    /// A plain 400.
    pub fn bad_request() -> Self {
        Self::named(Error::BadRequest)
    }

    /// Sends an error inside a 200: a named error as itself, a turn as its first half and then a server error.
    pub fn error_in_stream(self) -> Self {
        let error = if let Form::Error(error) = self.form { error } else { Error::Server };
        Self { form: Form::ErrorInStream(error), ..self }
    }

    fn named(error: Error) -> Self {
        Self { form: Form::Error(error), ..Self::default() }
    }
}

/// Exact bytes.
impl Reply {
    /// Any status with any body. See [`header`](Self::header).
    pub fn error(status: u16, body: impl ToString) -> Self {
        Self { form: Form::Verbatim { status, body: body.to_string().into() }, ..Self::default() }
    }

    /// A 200 that claims to be an event stream, and holds `body`.
    pub fn raw(body: impl Into<Vec<u8>>) -> Self {
        Self { form: Form::Verbatim { status: 200, body: body.into().into() }, ..Self::default() }
    }

    /// A 200 with no body.
    pub fn empty() -> Self {
        Self::raw("")
    }

    /// A 200 that sends nothing but keep-alives, for ever.
    pub fn stall() -> Self {
        Self::empty().stalled()
    }
}

/// Delivery.
impl Reply {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Asks the client to wait so many seconds.
    pub fn retry_after(self, seconds: u64) -> Self {
        self.header("retry-after", seconds)
    }

    /// Comes only after `delay`.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Comes only once `latch` is released.
    pub fn held(self, latch: &Latch) -> Self {
        Self { latch: Some(latch.clone()), ..self }
    }

    /// The body ends halfway through the last block, so inside the arguments of a tool call.
    pub fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// As [`cut`](Self::cut), but the connection breaks too.
    pub fn dropped(self) -> Self {
        Self { ending: Ending::Dropped, ..self }
    }

    /// From halfway through the last block, sends nothing but keep-alives.
    pub fn stalled(self) -> Self {
        Self { ending: Ending::Stalled, ..self }
    }

    /// Comes whole, but the body never ends.
    pub fn kept_open(self) -> Self {
        Self { ending: Ending::KeptOpen, ..self }
    }
}
