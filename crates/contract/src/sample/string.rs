//! Strings that meet lengths, formats and patterns.

use regex::RegexBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;

use super::{Position, Rules};

/// No string is made longer than this.
const MAX_LENGTH: usize = 100_000;

/// What compiling a pattern counts for.
const PATTERN_EFFORT: usize = 50;

const MAX_COMPILED_BYTES: usize = 1 << 20;

pub(super) fn fitting(
    rules: &Rules<'_>,
    position: Position<'_>,
    spend: &mut dyn FnMut(usize) -> Option<()>,
) -> Option<String> {
    let (least, most) = rules.sizes("minLength", "maxLength");
    let least = usize::try_from(least).ok().filter(|&least| least <= MAX_LENGTH)?;
    let most = usize::try_from(most).unwrap_or(usize::MAX);

    let mut text = match rules
        .first("format")
        .and_then(Value::as_str)
        .and_then(|name| formatted(name, position.ordinal))
    {
        Some(text) => text,
        None if position.name.reports_problem() && least == 0 && position.variant == 0 => {
            String::new()
        }
        None => format!("sample {} {}", position.name.0, position.ordinal),
    };
    // The end is kept, since that is what tells items apart.
    text = text.chars().skip(text.chars().count().saturating_sub(most)).collect();
    text.extend(" and so on".chars().cycle().take(least.saturating_sub(text.chars().count())));

    if let Some(pattern) = rules.first("pattern").and_then(Value::as_str) {
        spend(PATTERN_EFFORT + pattern.len() / 16)?;
        text = matching(pattern, &text, position.ordinal, least).unwrap_or(text);
    }
    spend(text.len() / 64).map(|()| text)
}

fn formatted(format: &str, ordinal: u64) -> Option<String> {
    let date = format!("2030-01-{:02}", (ordinal - 1) % 28 + 1);
    Some(match format {
        "date" => date,
        "date-time" => format!("{date}T12:00:00Z"),
        "time" => format!("12:{:02}:00Z", ordinal % 60),
        "duration" => format!("PT{ordinal}M"),
        "email" => format!("sample{ordinal}@example.com"),
        "hostname" => format!("sample{ordinal}.example.com"),
        "uri" | "url" | "uri-reference" | "iri" => format!("https://example.com/sample/{ordinal}"),
        "uuid" => format!("00000000-0000-4000-8000-{:012}", ordinal % 1_000_000_000_000),
        "ipv4" => format!("192.0.2.{}", ordinal % 256),
        "ipv6" => format!("2001:db8::{:x}", ordinal % 65_536),
        _ => return None,
    })
}

/// A string for `pattern`, if `usual` will not do and the pattern can be read.
fn matching(pattern: &str, usual: &str, ordinal: u64, least: usize) -> Option<String> {
    if RegexBuilder::new(pattern)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .is_ok_and(|regex| regex.is_match(usual))
    {
        return None;
    }
    let hir = regex_syntax::parse(pattern).ok()?;
    let spell = |stretch| {
        let mut speller =
            PatternWriter { text: String::new(), choice: ordinal - 1, stretch, steps: 0 };
        speller.spell(&hir).map(|()| speller.text)
    };
    let shortest = spell(0)?;
    spell(least.saturating_sub(shortest.chars().count()))
}

struct PatternWriter {
    text: String,
    /// Spent digit by digit on the choices that the pattern offers, so that each ordinal spells another string.
    choice: u64,
    /// How many characters repetitions should still add.
    stretch: usize,
    steps: usize,
}

impl PatternWriter {
    fn spell(&mut self, hir: &Hir) -> Option<()> {
        self.steps += 1;
        if self.steps.max(self.text.len()) > MAX_LENGTH {
            return None;
        }
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(str::from_utf8(&literal.0).ok()?),
            HirKind::Class(Class::Unicode(class)) => {
                let holds =
                    |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                let mut options: Vec<char> =
                    ('a'..='z').chain('1'..='9').chain('A'..='Z').filter(holds).collect();
                if options.is_empty() {
                    options.push(class.ranges().first()?.start());
                }
                let chosen = options[self.pick(options.len())];
                self.text.push(chosen);
            }
            HirKind::Class(Class::Bytes(class)) => {
                self.text.push(class.ranges().first()?.start().into())
            }
            HirKind::Capture(group) => self.spell(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.spell(part))?,
            HirKind::Alternation(branches) => {
                let chosen = self.pick(branches.len());
                self.spell(&branches[chosen])?;
            }
            HirKind::Repetition(repetition) => {
                let most = repetition.max.unwrap_or(u32::MAX);
                let usual = repetition.min.max(1).min(most);
                (0..usual).try_for_each(|_| self.spell(&repetition.sub))?;
                for _ in usual..most {
                    if self.stretch == 0 {
                        break;
                    }
                    let before = self.text.len();
                    self.spell(&repetition.sub)?;
                    self.stretch = self.stretch.saturating_sub(self.text[before..].chars().count());
                }
            }
        }
        Some(())
    }

    fn pick(&mut self, options: usize) -> usize {
        let picked = self.choice % options as u64;
        self.choice /= options as u64;
        picked as usize
    }
}
