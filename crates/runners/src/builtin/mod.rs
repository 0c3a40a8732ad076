//! The built-in runner: an agent loop inside this process.

mod compaction;
mod dialogue;
mod digest;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_config::Catalog;
use muleteer_core::{Conversation, Fault, Host, Runner, Tools};
use muleteer_wire::{Client, Options};

use dialogue::Dialogue;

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
        Dialogue::new(&self.client, &model, conversation, tools, host).run().await
    }
}
