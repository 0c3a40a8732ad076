//! A step, as a node of the status file.

use jiff::Timestamp;
use muleteer_core::{FaultDetail, FaultKind, Inspection, StepId, StepStatus, Usage, WatchdogKind};
use muleteer_journal::{AttemptView, StepView};
use serde_json::{Value, json};

use super::fold::{Span, StepActivity};

/// How long a node may be silent, with no tool running, before it is marked as stalled.
const STALL_MS: u64 = 45_000;

/// The fields that every node has.
pub(super) fn bare(id: &StepId, label: &str, phase: Option<&str>, status: &str) -> Value {
    json!({"id": id, "label": label, "phase": phase, "status": status})
}

pub(super) fn of_step(step: &StepView, activity: Option<&StepActivity>, now: Timestamp) -> Value {
    let status = match (step.status, activity) {
        (StepStatus::Cancelled, Some(_)) => "error",
        (StepStatus::Cancelled, None) => "pending",
        (status, _) => status.name(),
    };
    let mut node = bare(&step.id, &step.label, step.phase.as_deref(), status);
    let is_running = step.status == StepStatus::Running;
    if !is_running && status != "pending" {
        let reported = activity.map_or(&[][..], |activity| &activity.warnings);
        let nothing = Inspection::default();
        extend(
            &mut node,
            contract_fields(step, step.inspection.as_ref().unwrap_or(&nothing), reported),
        );
        if let Some(activity) = activity.filter(|activity| !activity.trespassed.is_empty()) {
            node["ownsBreach"] = json!(activity.trespassed);
        }
    }
    if let Some((activity, started_at)) = activity.zip(step.started_at) {
        extend(&mut node, usage_fields(step, activity, started_at));
        let state = if is_running {
            live_fields(activity, started_at, now)
        } else {
            end_fields(step, activity, started_at)
        };
        extend(&mut node, state);
    }
    node
}

fn usage_fields(step: &StepView, activity: &StepActivity, started_at: Timestamp) -> Value {
    let (provider, model) = step.route().map(|route| split_model(&route.model)).unzip();
    let mut tokens = tokens(step.usage);
    tokens["contextPeak"] =
        activity.turns.iter().map(|turn| turn.usage.tokens.total()).max().unwrap_or(0).into();
    json!({
        "startedAt": time(started_at),
        "modelUsed": model,
        "providerUsed": provider,
        "toolCalls": activity.tools.len(),
        "toolBreakdown": activity.breakdown(),
        "eventCount": activity.events,
        "thinking": {"deltas": activity.thoughts, "chars": activity.thinking_chars, "spanMs": null},
        "tokens": tokens,
    })
}

fn live_fields(activity: &StepActivity, started_at: Timestamp, now: Timestamp) -> Value {
    let quiet = millis(activity.last_event_at, now);
    json!({"live": {
        "eventCount": activity.events,
        "toolCalls": activity.tools.len(),
        "lastEvent": activity.last_event,
        "sinceEventMs": quiet,
        "elapsedMs": millis(started_at, now),
        "currentTool": activity.current_tool(),
        "textChars": activity.text_chars,
        "thinkingChars": activity.thinking_chars,
        "stalled": quiet > STALL_MS && activity.current_tool().is_none(),
    }})
}

fn end_fields(step: &StepView, activity: &StepActivity, started_at: Timestamp) -> Value {
    let is_broken = matches!(step.status, StepStatus::Error | StepStatus::Cancelled);
    let mut fields = json!({
        "endedAt": time(activity.last_event_at),
        "durationMs": millis(started_at, activity.last_event_at),
        "exitCode": u8::from(is_broken),
        "timeline": timeline(activity, started_at),
    });
    // Only the fault that lost the step counts, so a later attempt that succeeds clears the flag.
    if let Some(FaultDetail::Watchdog(watchdog)) =
        step.fault.as_ref().and_then(|fault| fault.detail)
    {
        let flag = match watchdog {
            WatchdogKind::Timeout => "killedTimeout",
            WatchdogKind::Stall => "killedStall",
            WatchdogKind::Loop => "killedRepeat",
            WatchdogKind::ToolThrash => "killedToolLoop",
        };
        fields[flag] = true.into();
    }
    let attempts = &step.attempts[step.attempts.len().saturating_sub(activity.attempts.len())..];
    if attempts.len() > 1 {
        fields["attempts"] = attempts.iter().zip(&activity.attempts).map(attempt).collect();
        fields["escalated"] = activity.was_escalated.into();
    }
    fields
}

fn attempt((attempt, span): (&AttemptView, &Span)) -> Value {
    let (provider, model) = split_model(&attempt.route.model);
    let status = match attempt.fault.as_ref().map(|fault| fault.kind) {
        None => "ok",
        Some(FaultKind::Contract | FaultKind::MissingInput) => "blocked",
        Some(_) => "error",
    };
    json!({
        "model": model,
        "provider": provider,
        "status": status,
        "durationMs": millis(span.from, span.to),
        "tokens": tokens(span.usage),
    })
}

fn timeline(activity: &StepActivity, start: Timestamp) -> Value {
    let tools = activity.tools.iter().map(|tool| {
        let duration = millis(tool.from, tool.to.unwrap_or(activity.last_event_at));
        json!({"name": tool.name, "tStartMs": millis(start, tool.from), "durMs": duration})
    });
    let turns = activity.turns.iter().map(|Span { from, to, usage }| {
        json!({
            "tStartMs": millis(start, *from),
            "durMs": millis(*from, *to),
            "tokIn": usage.tokens.input,
            "tokOut": usage.tokens.output,
            "tokBillable": billable(*usage),
        })
    });
    let (tools, turns): (Vec<_>, Vec<_>) = (tools.collect(), turns.collect());
    let total =
        |spans: &[Value]| spans.iter().filter_map(|span| span["durMs"].as_u64()).sum::<u64>();
    let wall = millis(start, activity.last_event_at);
    json!({
        "firstEventMs": 0,
        "lastEventMs": wall,
        "wallMs": wall,
        "toolMs": total(&tools),
        "turnMs": total(&turns),
        "tools": tools,
        "turns": turns,
        "toolsOpen": activity.tools.iter().filter(|tool| tool.to.is_none()).count(),
    })
}

fn contract_fields(step: &StepView, found: &Inspection, reported: &[String]) -> Value {
    let warnings =
        found.warnings.iter().chain(reported.iter().filter(|it| !found.warnings.contains(it)));
    let claim = found.claim.clone().unwrap_or_default();
    let fault = step.fault.as_ref().map(|fault| &fault.message);
    let artifacts: Vec<_> = (found.files.iter())
        .map(|file| json!({"path": file.path, "exists": file.is_present(), "bytes": file.bytes.unwrap_or(0)}))
        .collect();
    let missing = found.files.iter().filter(|file| !file.is_present());
    let invalid = || found.files.iter().filter(|file| !file.violations.is_empty());
    let checks = found.checks.iter().map(|check| {
        json!({
            "kind": check.kind,
            "path": check.subject,
            "verdict": if check.failure.is_some() { "fail" } else { "pass" },
            "reason": check.failure,
            "severity": if check.blocks { "fail" } else { "warn" },
        })
    });
    json!({
        "summary": fault.filter(|_| claim.summary.is_empty()).unwrap_or(&claim.summary),
        "issues": claim.issues.iter().chain(warnings).chain(fault).collect::<Vec<_>>(),
        "pipelineFindings": claim.findings,
        "artifacts": artifacts,
        "requiredArtifacts": artifacts,
        "contractMissing": missing.map(|file| &file.path).collect::<Vec<_>>(),
        "schemaInvalidPaths": invalid().map(|file| &file.path).collect::<Vec<_>>(),
        "schemaInvalid": invalid().map(|file| json!({"path": file.path, "errors": file.violations})).collect::<Value>(),
        "checks": checks.collect::<Value>(),
        "parsedOk": found.claim.is_some(),
    })
}

fn tokens(usage: Usage) -> Value {
    json!({
        "input": usage.tokens.input,
        "output": usage.tokens.output,
        "cacheRead": usage.tokens.cache_read,
        "cacheWrite": usage.tokens.cache_write,
        "billable": billable(usage),
        "cost": usage.cost,
    })
}

fn billable(usage: Usage) -> u64 {
    usage.tokens.input.saturating_add(usage.tokens.output)
}

/// A model's provider, if its name has one, and its id.
pub(super) fn split_model(name: &str) -> (Option<&str>, &str) {
    name.split_once('/').map_or((None, name), |(provider, id)| (Some(provider), id))
}

pub(super) fn millis(from: Timestamp, to: Timestamp) -> u64 {
    from.duration_until(to).as_millis().try_into().unwrap_or(0)
}

/// As JavaScript writes a date.
pub(super) fn time(at: Timestamp) -> String {
    format!("{at:.3}")
}

pub(super) fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(fields), Value::Object(more)) = (object, more) {
        fields.extend(more);
    }
}
