//! One request, from start to end.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muleteer_core::{Api, FaultKind, Model, Usage};
use reqwest::header::HeaderMap;
use reqwest::{Response, Url, redirect, retry};
use tokio::time::timeout;

use crate::draft::Draft;
use crate::fault::Problem;
use crate::history::History;
use crate::{Completion, Failure, Request, body, completions, endpoint, messages};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How a [`Client`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long a reply may go without growing. Keep-alives do not count.
    pub idle_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { idle_timeout: Duration::from_secs(300) }
    }
}

/// Calls models. Clones share their connections, so one is enough for a process.
#[derive(Clone, Debug, Default)]
pub struct Client {
    options: Options,
    pools: Arc<Pools>,
}

/// Each is built on first use, because loading the system's certificates is slow.
#[derive(Debug, Default)]
struct Pools {
    loopback: Pool,
    loopback_tls: Pool,
    remote: Pool,
}

type Pool = OnceLock<reqwest::Result<reqwest::Client>>;

impl Client {
    /// Does no I/O.
    pub fn new(options: Options) -> Self {
        Self { options, pools: Arc::default() }
    }

    /// Asks `model` for its next turn, once. Dropping the future ends the request.
    ///
    /// # Errors
    /// Anything short of a whole turn, whatever the HTTP status was.
    pub async fn complete(
        &self,
        model: &Model,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        let unsent = |problem: Problem| Failure {
            fault: problem.fault(model, &HeaderMap::new()),
            usage: Usage::default(),
        };
        let (response, prefix) = self.send(model, request).await.map_err(unsent)?;
        let (head, body) = body::split(response);

        let mut draft = Draft::new(model, prefix);
        draft.listener = request.listener;
        let read = body::read(&head, body, &mut draft, self.options.idle_timeout).await;
        let usage = draft.usage(request);
        if let Some(fault) = draft.objection.take() {
            return Err(Failure { fault, usage });
        }
        match read.and_then(|()| draft.finish()) {
            Ok(turn) => Ok(Completion { turn, usage }),
            Err(problem) => Err(Failure { fault: problem.fault(model, &head.headers), usage }),
        }
    }

    /// Gives the head of the response, and the [`History::prefix`] that it answers.
    async fn send(
        &self,
        model: &Model,
        request: Request<'_>,
    ) -> Result<(Response, Option<u64>), Problem> {
        let url = endpoint::url(model)?;
        let (body, prefix) = {
            let history = History::new(model, request);
            let body = match model.api {
                Api::Messages => messages::encode(model, request, &history),
                Api::Completions => completions::encode(model, request, &history),
            };
            (body, history.prefix)
        };
        let mut body = body.map_err(|error| {
            Problem::new(FaultKind::Internal, "could not be asked").caused_by(&error)
        })?;
        // It is held until the reply starts, by every agent at once.
        body.shrink_to_fit();

        let sent = self.pool(&url)?.post(url).headers(endpoint::headers(model)?).body(body).send();
        match timeout(self.options.idle_timeout, sent).await {
            Ok(Ok(response)) => Ok((response, prefix)),
            Ok(Err(error)) => {
                let what = format!("could not be reached at {}", endpoint::shown(model));
                Err(Problem::new(FaultKind::Network, what).caused_by(&error.without_url()))
            }
            Err(_) => Err(Problem::idle(self.options.idle_timeout)),
        }
    }

    pub(crate) fn pool(&self, url: &Url) -> Result<&reqwest::Client, Problem> {
        let loopback = endpoint::is_loopback(url);
        let builder = || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("muleteer/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                // HTTP/2 would put every agent on one connection, and queue those beyond its limit on streams.
                .http1_only()
                // A redirect would take `x-api-key` along to wherever it points.
                .redirect(redirect::Policy::none())
                .retry(retry::never());
            if loopback { builder.no_proxy() } else { builder }
        };
        let without_certificates = || builder().tls_certs_only([]).build();
        // A machine with no certificates can still reach a plain gateway.
        let with_certificates = || builder().build().or_else(|_| without_certificates());
        let pool = match (loopback, url.scheme()) {
            (true, "http") => self.pools.loopback.get_or_init(without_certificates),
            (true, _) => self.pools.loopback_tls.get_or_init(with_certificates),
            (false, _) => self.pools.remote.get_or_init(with_certificates),
        };
        pool.as_ref().map_err(|error| {
            Problem::new(FaultKind::Network, "could not be reached").caused_by(error)
        })
    }
}
