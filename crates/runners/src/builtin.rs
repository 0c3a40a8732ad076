//! The built-in runner: an agent loop inside this process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_config::Catalog;
use muleteer_core::{Conversation, Fault, Host, Model, Runner, Tools};
use muleteer_wire::{Client, Completion, Failure, Options, Request};

use crate::dialogue::{Dialogue, TurnSource};

pub(crate) struct Builtin {
    catalog: Arc<Catalog>,
    client: Client,
}

impl Builtin {
    pub(crate) fn new(catalog: Arc<Catalog>, idle_timeout: Duration) -> Self {
        Self { catalog, client: Client::new(Options { idle_timeout }) }
    }
}

#[async_trait]
impl Runner for Builtin {
    async fn converse(
        &self,
        conversation: &mut Conversation,
        tools: &dyn Tools,
        host: &dyn Host,
    ) -> Result<(), Fault> {
        let model = self.catalog.model(&conversation.route.model)?;
        Dialogue::new(&mut &self.client, &model, conversation, tools, host).run().await
    }
}

impl TurnSource for &Client {
    async fn speak(&mut self, model: &Model, request: Request<'_>) -> Result<Completion, Failure> {
        self.complete(model, request).await
    }

    async fn stand_by(&mut self) -> Infallible {
        std::future::pending().await
    }
}
