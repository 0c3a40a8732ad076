//! A reply while it arrives, and the one place that decides whether it is a turn.

use std::collections::HashSet;

use muleteer_core::{Block, Fault, FaultKind, Host, Model, Tokens, ToolCall, Turn, Usage};
use serde_json::{Map, Value};

use crate::fault::Problem;
use crate::history::PREFIX;
use crate::{Request, estimate};

/// Many times the longest reply that any model gives.
pub(crate) const MAX_BYTES: usize = 16 << 20;
const MAX_PIECES: usize = 4_096;

pub(crate) struct Draft<'a> {
    pub(crate) model: &'a Model,
    pub(crate) pieces: Vec<Piece>,
    /// Why the model stopped, once the server has said.
    pub(crate) stop: Option<Stop>,
    /// The protocol's final event has come.
    pub(crate) ended: bool,
    pub(crate) tokens: Tokens,
    /// In dollars, from a gateway that reports it.
    cost: Option<f64>,
    /// How many bytes of content have come. Only its growth is progress.
    pub(crate) size: usize,
    prefix: Option<u64>,
    pub(crate) listener: Option<&'a dyn Host>,
    /// Why the listener will hear no more.
    pub(crate) objection: Option<Fault>,
}

/// A block that may still grow.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) kind: Kind,
    /// The server's number for it.
    pub(crate) index: Option<u64>,
    /// The words, or a call's arguments.
    pub(crate) text: String,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) opaque: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Text,
    Thinking,
    Call,
    /// Something that we never ask for, such as a tool that the server ran.
    Other,
}

pub(crate) enum Stop {
    Finished,
    TokenLimit,
    /// Kept, not raised, because the count of tokens is still to come.
    Failed(Problem),
}

impl Stop {
    /// Gateways mix the two protocols' reasons, so one list serves both.
    pub(crate) fn of(reason: &str) -> Option<Self> {
        let failed = |kind, what| Self::Failed(Problem::new(kind, what).saying(reason));
        Some(match reason.to_ascii_lowercase().as_str() {
            "" | "null" => return None,
            "length" | "max_tokens" => Self::TokenLimit,
            "refusal" | "content_filter" | "sensitive" | "safety" => {
                failed(FaultKind::Refused, "declined to answer")
            }
            "model_context_window_exceeded" | "model_length" => {
                failed(FaultKind::ContextOverflow, "filled its window")
            }
            "insufficient_system_resource" => failed(FaultKind::Overloaded, "gave up on its reply"),
            "error" | "network_error" | "abort" => {
                failed(FaultKind::Server, "gave up on its reply")
            }
            _ => Self::Finished,
        })
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn new(model: &'a Model, prefix: Option<u64>) -> Self {
        Self {
            model,
            pieces: Vec::new(),
            stop: None,
            ended: false,
            tokens: Tokens::default(),
            cost: None,
            size: 0,
            prefix,
            listener: None,
            objection: None,
        }
    }

    /// Adds a piece, and gives its position.
    pub(crate) fn open(&mut self, kind: Kind, index: Option<u64>) -> usize {
        self.pieces.push(Piece { kind, index, ..Piece::default() });
        self.size += 1;
        self.pieces.len() - 1
    }

    pub(crate) fn append(&mut self, position: usize, text: &str) {
        let piece = &mut self.pieces[position];
        piece.text.push_str(text);
        self.size += text.len();
        if let Some(listener) =
            self.listener.filter(|_| !text.is_empty() && self.objection.is_none())
        {
            // A file that is being written may well repeat itself.
            self.objection = listener.hear(if piece.kind == Kind::Call { "" } else { text }).err();
        }
    }

    /// Takes the server's reason for stopping. A later, blander one does not hide a limit or a failure.
    pub(crate) fn stop(&mut self, reason: Option<&str>) {
        if matches!(self.stop, None | Some(Stop::Finished))
            && let Some(stop) = reason.and_then(Stop::of)
        {
            self.stop = Some(stop);
        }
    }

    /// Takes the cost that OpenRouter adds to either protocol's `usage`.
    pub(crate) fn charge(&mut self, usage: &Value) {
        let dollars = |value: &Value| value.as_f64().filter(|&dollars| dollars >= 0.0);
        // With the user's own key for the provider, `cost` is only the gateway's fee.
        let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"])
            .filter(|_| usage["is_byok"] == true);
        self.cost =
            dollars(&usage["cost"]).map(|cost| cost + upstream.unwrap_or(0.0)).or(self.cost);
    }

    pub(crate) fn is_oversized(&self) -> bool {
        self.size > MAX_BYTES || self.pieces.len() > MAX_PIECES
    }

    /// What has been used so far. Where the server did not say, an estimate keeps the run's limits binding.
    pub(crate) fn usage(&self, request: Request<'_>) -> Usage {
        let mut tokens = self.tokens;
        if self.size > 0 {
            if (Tokens { output: 0, ..tokens }).total() == 0 {
                tokens.input = estimate::input(request);
            }
            // Until the end, a count of output is only a first figure.
            if tokens.output == 0 || self.stop.is_none() && !self.ended {
                tokens.output = tokens.output.max(estimate::tokens(self.size));
            }
        }
        let cost = self
            .model
            .price
            .map(|price| price.of(tokens))
            .filter(|_| tokens.total() > 0)
            .or(self.cost);
        Usage { tokens, cost }
    }

    /// Judges the reply, now that no more of it will come.
    pub(crate) fn finish(mut self) -> Result<Turn, Problem> {
        let explained = self.stop.is_some();
        let mut truncated = match self.stop.take() {
            Some(Stop::Failed(problem)) => return Err(problem),
            Some(Stop::TokenLimit) => true,
            Some(Stop::Finished) => false,
            None if self.ended || self.may_end_unmarked() => false,
            None => return Err(Problem::cut()),
        };
        // Some servers close the brackets of a call that the limit cut, so it is dropped even if it parses.
        self.pieces.pop_if(|last| truncated && last.kind == Kind::Call);

        let mut blocks = Vec::with_capacity(self.pieces.len());
        let mut ids = HashSet::new();
        for Piece { kind, text, mut id, name, mut opaque, .. } in self.pieces {
            match kind {
                Kind::Text if !text.trim_start().is_empty() => blocks.push(Block::Text(text)),
                Kind::Text | Kind::Other => {}
                Kind::Thinking => {
                    if let Some(prefix) = self.prefix {
                        opaque[PREFIX] = prefix.into();
                    }
                    blocks.push(Block::Thinking { text, opaque });
                }
                Kind::Call => match arguments(text) {
                    Some(arguments) => {
                        let mut number = ids.len();
                        while id.is_empty() || !ids.insert(id.clone()) {
                            number += 1;
                            id = format!("call_{number}");
                        }
                        blocks.push(Block::Call(ToolCall { id, name, arguments, opaque }));
                    }
                    // vLLM reports a normal stop for a call that the token limit cut.
                    None if explained => truncated = true,
                    None => return Err(Problem::cut()),
                },
            }
        }
        if !truncated && blocks.iter().all(|block| matches!(block, Block::Thinking { .. })) {
            return Err(Problem::empty());
        }
        Ok(Turn { model: self.model.name(), blocks, truncated })
    }

    fn may_end_unmarked(&self) -> bool {
        self.model.quirks.unmarked_end
            && self.pieces.last().is_some_and(|last| last.kind == Kind::Call && last.is_whole())
    }
}

impl Piece {
    /// Whether a call's arguments are complete.
    pub(crate) fn is_whole(&self) -> bool {
        self.text.trim_end().ends_with('}')
            && serde_json::from_str::<serde::de::IgnoredAny>(&self.text).is_ok()
    }
}

/// `None` if the text stops short of its end. What is wrong in any other way stays text, for the model to be told of.
fn arguments(text: String) -> Option<Value> {
    match serde_json::from_str(&text) {
        Ok(object @ Value::Object(_)) => Some(object),
        Ok(Value::Null) => Some(Map::new().into()),
        Err(_) if text.trim().is_empty() => Some(Map::new().into()),
        Err(error) if error.is_eof() => None,
        Ok(_) | Err(_) => Some(text.into()),
    }
}
