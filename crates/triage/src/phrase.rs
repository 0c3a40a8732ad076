//! Words, and the phrases that are looked for among them.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization as _;
use unicode_normalization::char::is_combining_mark;

/// How many words `...` may stand for.
const LONGEST_GAP: usize = 5;

/// Letters to replace, where a script has several ways to write one.
pub(crate) type Folds = BTreeMap<char, String>;

/// A row of words to look for, in the notation of the language files.
#[derive(Debug)]
pub(crate) struct Phrase {
    opens_clause: bool,
    slots: Vec<Slot>,
}

#[derive(Debug)]
enum Slot {
    Gap,
    OneOf(Vec<Word>),
}

#[derive(Debug)]
enum Word {
    Whole(String),
    Stem(String),
}

/// `text` in lower case, with no accents and one spelling for each letter.
pub(crate) fn normalise(text: &str, folds: &Folds) -> String {
    let mut plain = String::with_capacity(text.len());
    for letter in text.nfkd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase) {
        match (letter, folds.get(&letter)) {
            (_, Some(folded)) => plain.push_str(folded),
            ('\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}', _) => plain.push(' '),
            ('’', _) => plain.push('\''),
            _ => plain.push(letter),
        }
    }
    plain
}

impl Phrase {
    /// The error continues the phrase's text.
    pub(crate) fn parse(text: &str, folds: &Folds) -> Result<Self, &'static str> {
        let text = normalise(text.trim(), folds);
        let slots = text.trim_start_matches('^').split_whitespace().map(Slot::parse);
        let slots = slots.collect::<Result<Vec<_>, _>>()?;
        match (slots.first(), slots.last()) {
            (Some(Slot::OneOf(_)), Some(Slot::OneOf(_))) => {
                Ok(Self { opens_clause: text.starts_with('^'), slots })
            }
            _ => Err("must start and end with a word"),
        }
    }

    /// Where it ends, if it starts at that place in `words`.
    pub(crate) fn at(&self, words: &[&str], start: usize) -> Option<usize> {
        if self.opens_clause && start > 0 {
            return None;
        }
        follow(&self.slots, words, start)
    }
}

fn follow(slots: &[Slot], words: &[&str], place: usize) -> Option<usize> {
    match slots {
        [] => Some(place),
        [Slot::Gap, rest @ ..] => {
            (0..=LONGEST_GAP).find_map(|gap| follow(rest, words, place + gap))
        }
        [Slot::OneOf(choices), rest @ ..] => {
            let word = *words.get(place)?;
            let fits = choices.iter().any(|choice| match choice {
                Word::Whole(whole) => word == whole,
                Word::Stem(stem) => word.starts_with(stem),
            });
            fits.then(|| follow(rest, words, place + 1))?
        }
    }
}

impl Slot {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text == "..." {
            return Ok(Self::Gap);
        }
        let word = |choice: &str| {
            let letters = choice.strip_suffix('*').unwrap_or(choice);
            if letters.is_empty() || !letters.chars().all(|c| c.is_alphanumeric() || c == '\'') {
                return Err(
                    "may hold only words, `|`, `...`, a leading `^` and a word's final `*`",
                );
            }
            Ok(if letters == choice { Word::Whole } else { Word::Stem }(letters.to_owned()))
        };
        text.split('|').map(word).collect::<Result<_, _>>().map(Self::OneOf)
    }
}
