//! Anthropic Messages.

mod reply;
mod request;

use muleteer_core::Model;

use super::{Protocol, is_version};
use crate::Request;
use crate::fault::Problem;
use crate::history::History;
use crate::partial::PartialTurn;

/// The keys of a thinking block's opaque data. The signature is always there, though it may be empty.
const SIGNATURE: &str = "signature";
const REDACTED: &str = "redacted";

pub(super) struct Messages;

impl Protocol for Messages {
    fn path(&self) -> &'static str {
        "/messages"
    }

    /// Anthropic's clients always add `/v1`, so gateways expect it even after a path such as `/v1/acme`.
    fn is_versioned(&self, base_path: &str) -> bool {
        base_path.rsplit('/').next().is_some_and(is_version)
    }

    fn sdk_path(&self) -> &'static str {
        "/v1/messages"
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn encode(
        &self,
        model: &Model,
        request: Request<'_>,
        history: &History<'_>,
    ) -> serde_json::Result<Vec<u8>> {
        request::encode(model, request, history)
    }

    fn decode(&self, turn: &mut PartialTurn<'_>, data: &str) -> Result<(), Problem> {
        reply::decode(turn, data)
    }

    /// Messages has no `[DONE]`, but 9Router adds one even to a stream that was cut.
    fn ends_at_done(&self, turn: &PartialTurn<'_>) -> bool {
        turn.stop.is_some()
    }
}
