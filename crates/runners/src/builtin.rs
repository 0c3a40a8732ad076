//! The built-in runner: an agent loop inside this process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_config::Catalog;
use muleteer_core::{Conversation, Fault, Host, Model, Runner, Tools};
use muleteer_wire::{Client, Completion, Failure, Request};

use crate::agent_loop::{AgentLoop, TurnSource};

pub(crate) struct BuiltinRunner {
    catalog: Arc<Catalog>,
    client: Client,
}

impl BuiltinRunner {
    pub(crate) fn new(catalog: Arc<Catalog>, idle_timeout: Duration) -> Self {
        Self { catalog, client: Client::new(idle_timeout) }
    }
}

#[async_trait]
impl Runner for BuiltinRunner {
    async fn converse(
        &self,
        conversation: &mut Conversation,
        tools: &dyn Tools,
        host: &dyn Host,
    ) -> Result<(), Fault> {
        let model = self.catalog.load_model(&conversation.route.model).await?;
        AgentLoop::new(&mut &self.client, &model, conversation, tools, host).run().await
    }
}

impl TurnSource for &Client {
    async fn next_turn(
        &mut self,
        model: &Model,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        self.complete(model, request).await
    }

    async fn while_tools_run(&mut self) -> Infallible {
        std::future::pending().await
    }
}
