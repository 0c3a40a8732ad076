//! Ready-made models, which follow directives in the prompt.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use muleteer_contract::sample;
use muleteer_core::text::headline;
use serde_json::{Value, json};

use crate::request::{STRUCTURED_OUTPUT, tokens_in};
use crate::{Reply, Request};

/// A model for tests. It obeys these directives in the prompt:
///
/// | Directive | Reply |
/// |---|---|
/// | `@@say TEXT@@` | TEXT |
/// | `@@json VALUE@@` | calls `StructuredOutput` with VALUE, every time it is asked |
/// | `@@count@@` | `1`, then `2`, and so on |
/// | `@@wait MS@@` | delays each reply |
/// | `@@fail@@` | HTTP 400, always |
/// | `@@tool NAME JSON@@` | calls that tool before it answers; several take a turn each, in order |
/// | `@@echo@@` | the last tool result |
///
/// With nothing to say it answers `StructuredOutput` from its schema, or else says `Done.`
pub fn directed() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let dialect = DialectDirectives::default();
    move |request| {
        let prompt = request.prompt();
        let reply = match directives(&prompt, "tool").nth(request.turn()) {
            Some(call) if !has(&prompt, "fail") => {
                let (name, arguments) =
                    call.split_once(char::is_whitespace).unwrap_or((call, "{}"));
                Reply::call_verbatim(name, arguments)
            }
            _ => dialect.answer(&prompt).unwrap_or_else(|| {
                if has(&prompt, "echo") {
                    Reply::text(
                        request.tool_results().pop().map(|result| result.text).unwrap_or_default(),
                    )
                } else {
                    undirected(request, "Done.")
                }
            }),
        };
        reply.after(wait(&prompt).unwrap_or_default())
    }
}

/// The model of `--simulate`. It obeys the first five directives of [`directed`], so no prompt can make it use a tool.
///
/// Otherwise it lists the working directory once and answers, slowly enough to be watched.
pub fn demo() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let dialect = DialectDirectives::default();
    move |request| {
        let prompt = request.prompt();
        if let Some(reply) = dialect.answer(&prompt) {
            return reply.after(wait(&prompt).unwrap_or_default());
        }
        // Steps differ from each other, but each is the same in every run.
        let mut hasher = DefaultHasher::new();
        (&prompt, request.turn()).hash(&mut hasher);
        let spread = hasher.finish() % 400;

        let (reply, output) = if request.turn() == 0 && request.tool_names().contains(&"ls") {
            (Reply::call("ls", json!({ "path": "." })), 40 + spread / 10)
        } else {
            (
                undirected(
                    request,
                    &format!("[simulated] An answer to: {}", headline(&prompt, 80)),
                ),
                150 + spread,
            )
        };
        reply
            .usage(tokens_in(request.size), output)
            .after(wait(&prompt).unwrap_or(Duration::from_millis(200 + spread)))
    }
}

/// The directives that the workflow dialect's cases use.
#[derive(Default)]
struct DialectDirectives {
    counted: AtomicU64,
}

impl DialectDirectives {
    fn answer(&self, prompt: &str) -> Option<Reply> {
        if has(prompt, "fail") {
            Some(Reply::bad_request())
        } else if let Some(value) = directives(prompt, "json").next() {
            Some(Reply::call_verbatim(STRUCTURED_OUTPUT, value))
        } else if has(prompt, "count") {
            Some(Reply::text((self.counted.fetch_add(1, Ordering::Relaxed) + 1).to_string()))
        } else {
            directives(prompt, "say").next().map(Reply::text)
        }
    }
}

fn undirected(request: &Request, text: &str) -> Reply {
    request.schema().map_or_else(
        || Reply::text(text),
        |schema| Reply::call(STRUCTURED_OUTPUT, sample(&original(schema))),
    )
}

/// A schema whose root was flattened for providers has its original on the last line of its description,
/// without the definitions.
fn original(schema: &Value) -> Cow<'_, Value> {
    let line = schema["description"].as_str().and_then(|text| text.rsplit_once('\n'));
    let Some(Ok(Value::Object(mut original))) = line.map(|(_, line)| line.parse()) else {
        return Cow::Borrowed(schema);
    };
    for keyword in ["$defs", "definitions"] {
        original.extend(schema.get(keyword).map(|defined| (keyword.to_owned(), defined.clone())));
    }
    Cow::Owned(original.into())
}

fn wait(prompt: &str) -> Option<Duration> {
    directives(prompt, "wait")
        .find_map(|millis| millis.trim().parse().ok())
        .map(Duration::from_millis)
}

fn has(prompt: &str, name: &str) -> bool {
    directives(prompt, name).next().is_some()
}

/// The argument of each `@@name argument@@`. Marks are not paired off, since a diff in the prompt has its own.
fn directives<'a>(prompt: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let closed = prompt.rsplit_once("@@").map_or("", |(closed, _)| closed);
    closed.split("@@").skip(1).filter_map(move |piece| match piece.strip_prefix(name)? {
        "" => Some(""),
        rest => rest.strip_prefix(' '),
    })
}
