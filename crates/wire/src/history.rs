//! A transcript, fitted to the model that is about to read it.
//!
//! Servers refuse what a transcript may well hold: empty turns, another model's thinking, ids of
//! the wrong shape. The fitting depends only on what came before, so a longer transcript starts
//! with the same bytes and stays in the provider's cache.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use muleteer_core::{Block, Message, Model, Part, ToolCall, ToolResult, Turn};
use serde_json::{Map, Value};

use crate::Request;
use crate::family::Family;

/// The key under which a thought's opaque data holds the [`History::prefix`] that it followed.
pub(crate) const PREFIX: &str = "prefix";

/// OpenAI's limit, which is the lowest.
const MAX_ID_LENGTH: usize = 40;
const MAX_NAME_LENGTH: usize = 64;

/// Rounds in which the two sides strictly alternate, and the user has the first and the last word.
pub(crate) struct History<'a> {
    pub(crate) family: Family,
    pub(crate) rounds: Vec<Round<'a>>,
    /// A hash of the whole request, for models that refuse their own thinking once anything before it has changed.
    ///
    /// Compaction makes such a change, and so can a resume. The hash may differ between builds,
    /// which costs only the thinking.
    pub(crate) prefix: Option<u64>,
}

/// A turn of the model, and all that answered it.
#[derive(Default)]
pub(crate) struct Round<'a> {
    /// Empty in the first round, and only there.
    pub(crate) said: Vec<Said<'a>>,
    /// What the user says, after the results of the calls.
    pub(crate) texts: Vec<Cow<'a, str>>,
}

pub(crate) enum Said<'a> {
    Text(&'a str),
    /// Always the model's own.
    Thinking {
        text: &'a str,
        opaque: &'a Value,
    },
    Call(Call<'a>),
}

/// A tool call with its result.
pub(crate) struct Call<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    /// Empty where the model wrote something else than an object.
    pub(crate) arguments: Cow<'a, Map<String, Value>>,
    /// Absent unless the model made this call itself.
    pub(crate) opaque: Option<&'a Value>,
    original_id: &'a str,
    result: Option<&'a ToolResult>,
    images: bool,
}

/// A piece of a result.
pub(crate) enum Shown<'a> {
    Text(&'a str),
    Image { media_type: &'a str, data: &'a str },
}

impl<'a> History<'a> {
    pub(crate) fn new(model: &Model, request: Request<'a>) -> Self {
        let family = Family::of(&model.id);
        let name = model.name();
        let short = model.quirks.short_call_ids || family == Family::Mistral;
        let mut ids = Ids { short, used: HashSet::new() };
        let mut hasher = family.is_claude_since((5, 0)).then(|| hash_start(request));

        let mut rounds = Vec::new();
        let mut round = Round::default();
        for message in request.messages {
            match message {
                Message::User(text) | Message::Note { text, .. } if is_blank(text) => {}
                Message::User(text) | Message::Note { text, .. } => round.texts.push(text.into()),
                Message::Tool(result) => round.answer(result),
                Message::Assistant(turn) => {
                    let said = said(
                        turn,
                        turn.model == name,
                        hasher.as_ref().map(Hasher::finish),
                        &mut ids,
                        model,
                    );
                    if !said.is_empty() {
                        rounds
                            .push(std::mem::replace(&mut round, Round { said, texts: Vec::new() }));
                    }
                }
            }
            if let Some(hasher) = &mut hasher {
                hash(message, hasher);
            }
        }
        rounds.push(round);

        // Without this, the last turn would be a prefill, which recent models refuse.
        for round in rounds.iter_mut().filter(|round| round.texts.is_empty() && !round.has_calls())
        {
            round.texts.push("Continue.".into());
        }
        Self { family, rounds, prefix: hasher.as_ref().map(Hasher::finish) }
    }

    /// Whether a cache breakpoint goes after round `index`. The last is written, and the one before it is read.
    pub(crate) fn is_breakpoint(&self, index: usize) -> bool {
        index + 2 >= self.rounds.len()
    }
}

impl<'a> Round<'a> {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.said
            .iter()
            .filter_map(|said| if let Said::Call(call) = said { Some(call) } else { None })
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.calls().next().is_some()
    }

    fn answer(&mut self, result: &'a ToolResult) {
        let waiting = self.said.iter_mut().find_map(|said| match said {
            Said::Call(call) if call.original_id == result.call && call.result.is_none() => {
                Some(call)
            }
            _ => None,
        });
        match waiting {
            Some(call) => call.result = Some(result),
            None => self
                .texts
                .push(format!("The result of an earlier tool call:\n{}", result.text()).into()),
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn failed(&self) -> bool {
        self.result.is_none_or(|result| result.is_error)
    }

    /// Never empty.
    pub(crate) fn result(&self) -> Vec<Shown<'a>> {
        let Some(result) = self.result else {
            return vec![Shown::Text("This call has no result.")];
        };
        let shown = result.content.iter().filter_map(|part| match part {
            Part::Text(text) => (!is_blank(text)).then_some(Shown::Text(text)),
            Part::Image { media_type, data } if self.images => {
                Some(Shown::Image { media_type, data })
            }
            Part::Image { .. } => {
                Some(Shown::Text("[image left out: this model cannot see images]"))
            }
        });
        Some(shown.collect::<Vec<_>>())
            .filter(|shown| !shown.is_empty())
            .unwrap_or(vec![Shown::Text("(no output)")])
    }
}

fn said<'a>(
    turn: &'a Turn,
    own: bool,
    prefix: Option<u64>,
    ids: &mut Ids<'a>,
    model: &Model,
) -> Vec<Said<'a>> {
    let mut call = |call: &'a ToolCall| Call {
        id: ids.fit(&call.id, own),
        name: fit_name(&call.name),
        arguments: call.arguments.as_object().map_or_else(Cow::default, Cow::Borrowed),
        opaque: Some(&call.opaque).filter(|opaque| own && !opaque.is_null()),
        original_id: &call.id,
        result: None,
        images: model.images,
    };
    let said = turn.blocks.iter().filter_map(|block| match block {
        Block::Text(text) => (!is_blank(text)).then_some(Said::Text(text)),
        Block::Thinking { text, opaque } => {
            (own && opaque[PREFIX].as_u64() == prefix).then_some(Said::Thinking { text, opaque })
        }
        Block::Call(made) => Some(Said::Call(call(made))),
    });
    let mut said: Vec<_> = said.collect();
    // A turn may not end in a thought, as one that was truncated can.
    while said.pop_if(|last| matches!(last, Said::Thinking { .. })).is_some() {}
    said
}

/// Gives each call an id that the server accepts, and that no other call of the conversation has.
struct Ids<'a> {
    short: bool,
    used: HashSet<Cow<'a, str>>,
}

impl<'a> Ids<'a> {
    fn fit(&mut self, id: &'a str, own: bool) -> Cow<'a, str> {
        let fits = if self.short {
            id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())
        } else {
            // Some models read meaning into their own ids, so those are left alone.
            own || is_plain(id, MAX_ID_LENGTH)
        };
        let mut fitted = Cow::Borrowed(id);
        let mut number = self.used.len();
        while (!fits && fitted == id) || self.used.contains(&fitted) {
            fitted = format!("call{number:05}").into();
            number += 1;
        }
        self.used.insert(fitted.clone());
        fitted
    }
}

/// A name that a model made up would otherwise get every later request refused.
fn fit_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        name if is_plain(name, MAX_NAME_LENGTH) => name.into(),
        name => name
            .chars()
            .take(MAX_NAME_LENGTH)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect(),
    }
}

fn is_plain(text: &str, limit: usize) -> bool {
    (1..=limit).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn hash_start(request: Request<'_>) -> DefaultHasher {
    let mut hasher = DefaultHasher::new();
    request.system.hash(&mut hasher);
    for tool in request.tools {
        (&tool.name, &tool.description, &tool.parameters).hash(&mut hasher);
    }
    hasher
}

fn hash(message: &Message, hasher: &mut DefaultHasher) {
    match message {
        Message::User(text) | Message::Note { text, .. } => text.hash(hasher),
        Message::Assistant(turn) => turn.blocks.iter().for_each(|block| match block {
            Block::Text(text) => text.hash(hasher),
            Block::Thinking { opaque, .. } => opaque.hash(hasher),
            Block::Call(call) => (&call.id, &call.name, &call.arguments).hash(hasher),
        }),
        Message::Tool(result) => result.content.iter().for_each(|part| match part {
            Part::Text(text) | Part::Image { data: text, .. } => {
                (text, result.is_error).hash(hasher)
            }
        }),
    }
}
