//! Puts a call to the gate without a step, to explain or to test a policy.

use std::sync::Arc;

use muleteer_core::{Secrets, ToolCall};
use muleteer_gate::{Action, Denial, Effect, Gate};

use crate::arguments::Arguments;
use crate::bash::Shell;
use crate::job::Context;
use crate::seen::Seen;
use crate::{ToolResources, catalog};

/// What `gate` would say of `call`, which is parsed and never run.
pub fn judge(
    gate: &Gate,
    supplies: &Arc<ToolResources>,
    call: &ToolCall,
) -> Result<Effect, Denial> {
    let scope = gate.scope();
    let invalid =
        |text: String| Denial::new("invalid_call", text.trim_end_matches('.'), "correct the call");
    let Some(tool) = catalog::find(&call.name) else {
        let names: Vec<_> = catalog::all().map(|tool| tool.name).collect();
        let advice = format!("use one of {}", names.join(", "));
        return Err(Denial { advice, ..invalid(format!("no tool is named `{}`", call.name)) });
    };
    let environment: Arc<[_]> =
        scope.home.iter().map(|home| ("HOME".into(), home.into())).collect();
    let context = Context {
        cwd: scope.cwd.clone().unwrap_or_else(|| scope.root.clone()),
        supplies: supplies.clone(),
        caller: None,
        seen: Seen::new(scope.root.clone()),
        gate: gate.clone(),
        secrets: Secrets::new(Arc::default()),
        tracker: Arc::default(),
        shell: Shell::new(environment, Arc::default()),
    };
    let job = Arguments::of(call)
        .and_then(|arguments| (tool.parse)(arguments, &context))
        .map_err(invalid)?;
    let effect = gate.decide(&job.action())?;
    if let (Action::Run(command), Effect::Mutates) = (job.action(), effect) {
        // Outside a run, all uncommitted work is the user's.
        gate.review_git(command, &|_| false)?;
    }
    Ok(effect)
}
