//! What differs between protocols. Each protocol is one folder here, and one line in [`of`].

mod completions;
mod messages;
pub(crate) mod responses;

use muleteer_core::{Api, Model};
use serde::Serialize;

use crate::Request;
use crate::fault::Problem;
use crate::history::History;
use crate::partial::PartialTurn;

/// One model protocol over HTTP.
///
/// A protocol only translates. Keys, timeouts, size limits, the classification of errors and the
/// decision whether a reply is whole are the same for all protocols.
pub(crate) trait Protocol: Sync {
    /// The end of a request's path, after the version: `/messages`.
    fn path(&self) -> &'static str;

    /// Whether the path of a base URL already has a version. If not, `/v1` is added.
    fn is_versioned(&self, base_path: &str) -> bool;

    /// What the vendor's own SDK adds to a base URL.
    fn sdk_path(&self) -> &'static str {
        self.path()
    }

    /// Headers for every request, with their names in lower case.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The body of a streaming request. `history` replaces `request.messages`.
    fn encode(
        &self,
        model: &Model,
        request: Request<'_>,
        history: &History<'_>,
    ) -> serde_json::Result<Vec<u8>>;

    /// Adds the data of one event, or a whole unstreamed reply, to `turn`.
    ///
    /// Sets [`PartialTurn::ended`] if the event is the protocol's last. Ignores unknown kinds of event.
    fn decode(&self, turn: &mut PartialTurn<'_>, data: &str) -> Result<(), Problem>;

    /// Whether a `data: [DONE]` event at this point ends the reply.
    fn ends_at_done(&self, turn: &PartialTurn<'_>) -> bool;
}

pub(crate) fn of(api: Api) -> &'static dyn Protocol {
    match api {
        Api::Messages => &messages::Messages,
        Api::Completions => &completions::Completions,
        Api::Responses => &responses::Responses,
    }
}

/// Asks the provider to cache the request up to this point. Gateways accept it on either protocol.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheControl {
    Ephemeral,
}

/// Whether a segment of a path is a version, such as `v1` or `v1beta`.
fn is_version(segment: &str) -> bool {
    matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..])
}
