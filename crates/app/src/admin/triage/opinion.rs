//! Asking the triage route: one turn, with no tools, that belongs to no run.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use muleteer_config::{Environment, Program};
use muleteer_core::{
    Conversation, Fault, FaultKind, Message, Route, StepProgress, ToolCall, ToolOutput, ToolSpec,
    Tools,
};
use muleteer_routing::health::{Health, ProbePolicy, Standing};
use muleteer_routing::{Context, Router};
use muleteer_runners::Registry;
use muleteer_triage::Opinion;

use crate::App;
use crate::run::recorder::Recorder;

/// The user is waiting, so a group is not tried to its end.
const MOST_ROUTES: usize = 2;

struct NoTools;

impl App {
    /// Gives nothing if there is no triage route, or if it fails. `notices` then hears why.
    pub(super) async fn seek_opinion(
        &self,
        prompt: &str,
        notices: &mut Vec<String>,
    ) -> Result<Option<Opinion>, Fault> {
        let settings = Arc::new(self.settings()?);
        if settings.smart_routing.triage.is_none() {
            return Ok(None);
        }
        let patience = settings.smart_routing.triage_timeout;
        let catalog = Arc::new(self.catalog(&settings)?);
        let runners = Registry::new(catalog.clone(), &settings, &self.environment, &self.folders);
        let context = Context {
            program: Program::DEFAULT.to_owned(),
            runners: runners.profiles(),
            ..Context::default()
        };
        // The variables that choose routes speak of the work, and not of this question about it.
        let router = Router::new(settings, catalog, &Environment::default(), context)?;
        let Some(decision) = router.triage()? else { return Ok(None) };
        notices.extend(decision.notices.iter().cloned());
        notices.extend(decision.obstacle().map(|fault| format!("triage failed: {fault}")));

        let now = Timestamp::now();
        let mut health = Health::shared(&self.folders.data);
        let (board, urgency) = (health.board(now), ProbePolicy { since: now, resumed: false });
        let mut candidates = decision.order(0, fastrand::f64);
        candidates.sort_by_key(|one| board.standing(one, now, urgency) != Standing::Healthy);
        for route in candidates.into_iter().take(MOST_ROUTES).map(|one| &one.route) {
            let late = |_| Fault::new(FaultKind::Timeout, format!("no answer in {patience:?}"));
            let asked = tokio::time::timeout(patience, self.ask(&runners, route, prompt)).await;
            match asked.map_err(late).flatten() {
                Ok(opinion) => return Ok(Some(opinion)),
                Err(fault) => notices.push(format!("triage on {route} failed: {fault}")),
            }
        }
        Ok(None)
    }

    async fn ask(&self, runners: &Registry, route: &Route, prompt: &str) -> Result<Opinion, Fault> {
        let mut conversation = Conversation {
            route: route.clone(),
            cwd: self.place.cwd.clone(),
            system: Opinion::INSTRUCTIONS.to_owned(),
            messages: vec![Message::User(Opinion::request(prompt))],
            max_turns: 1,
            progress: StepProgress::default(),
        };
        let runner = runners.find(&route.runner)?;
        runner.converse(&mut conversation, &NoTools, &Recorder::default()).await?;
        match conversation.messages.last() {
            Some(Message::Assistant(turn)) => Opinion::parse(&turn.text()),
            _ => Opinion::parse(""),
        }
    }
}

#[async_trait]
impl Tools for NoTools {
    fn specs(&self) -> &[ToolSpec] {
        &[]
    }

    async fn call(&self, _call: &ToolCall) -> ToolOutput {
        ToolOutput::error("there are no tools")
    }
}
