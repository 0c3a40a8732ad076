//! Words, and the phrases that are looked for among them.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization as _;
use unicode_normalization::char::is_combining_mark;

/// How many words `...` may stand for.
const LONGEST_GAP: usize = 5;

/// Letters to replace, where a script has several ways to write one.
pub(crate) type Folds = BTreeMap<char, String>;

/// What is wrong with a phrase, worded to follow the phrase in a message.
pub(crate) type Problem = &'static str;

/// What the phrases of all languages share.
#[derive(Debug, Default)]
pub(crate) struct Vocabulary {
    pub(crate) folds: Folds,
    pub(crate) lists: BTreeMap<String, Vec<Word>>,
}

/// A sequence of words to look for, in the notation of the language files.
#[derive(Debug)]
pub(crate) struct Phrase {
    opens_clause: bool,
    never_after: Vec<Word>,
    slots: Vec<Slot>,
    /// The phrase applies only to a prompt that also holds this one.
    context: Option<Box<Self>>,
}

#[derive(Debug)]
enum Slot {
    OneOf(Vec<Word>),
    Gap { except: Vec<Word> },
    NoneOf(Vec<Word>),
    End,
}

#[derive(Clone, Debug)]
pub(crate) enum Word {
    Whole(String),
    Stem(String),
}

impl Vocabulary {
    /// `text` in lower case, with no accents and one spelling for each letter.
    pub(crate) fn normalise(&self, text: &str) -> String {
        let mut plain = String::with_capacity(text.len());
        for letter in text.nfkd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase) {
            match (letter, self.folds.get(&letter)) {
                (_, Some(folded)) => plain.push_str(folded),
                ('\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}', _) => plain.push(' '),
                ('’', _) => plain.push('\''),
                _ => plain.push(letter),
            }
        }
        plain
    }

    /// The words of `a|b*|@list`.
    pub(crate) fn choices(&self, text: &str) -> Result<Vec<Word>, Problem> {
        let mut words = Vec::new();
        for choice in text.split('|').map(str::trim) {
            match choice.strip_prefix('@').map(|name| self.lists.get(name)) {
                Some(list) => words.extend_from_slice(list.ok_or("names a list that no file has")?),
                None => words.push(Word::parse(&self.normalise(choice))?),
            }
        }
        Ok(words)
    }

    pub(crate) fn phrase(&self, text: &str) -> Result<Phrase, Problem> {
        let Some((text, context)) = text.split_once('&') else { return self.sequence(text) };
        Ok(Phrase { context: Some(Box::new(self.sequence(context)?)), ..self.sequence(text)? })
    }

    fn sequence(&self, text: &str) -> Result<Phrase, Problem> {
        let text = text.trim();
        let slots = text.trim_start_matches('^').split_whitespace().map(|slot| self.slot(slot));
        let mut slots = slots.collect::<Result<Vec<_>, _>>()?;
        let mut never_after = Vec::new();
        if let Some(Slot::NoneOf(words)) = slots.first_mut() {
            never_after = std::mem::take(words);
            slots.remove(0);
        }
        match (slots.first(), slots.last()) {
            (Some(Slot::OneOf(_)), Some(Slot::OneOf(_) | Slot::NoneOf(_) | Slot::End)) => {
                Ok(Phrase {
                    opens_clause: text.starts_with('^'),
                    never_after,
                    slots,
                    context: None,
                })
            }
            _ => Err("must start and end with a word"),
        }
    }

    fn slot(&self, text: &str) -> Result<Slot, Problem> {
        Ok(match (text, text.split_once('!')) {
            ("$", _) => Slot::End,
            ("...", _) => Slot::Gap { except: Vec::new() },
            (_, Some(("...", words))) => Slot::Gap { except: self.choices(words)? },
            (_, Some(("", words))) => Slot::NoneOf(self.choices(words)?),
            _ => Slot::OneOf(self.choices(text)?),
        })
    }
}

impl Phrase {
    /// The index after the phrase, if it matches `words` at `start`.
    pub(crate) fn match_at(&self, words: &[&str], start: usize) -> Option<usize> {
        if self.opens_clause && start > 0 {
            return None;
        }
        match_slots(&self.slots, words, start)
            .filter(|_| start == 0 || !is_at(&self.never_after, words, start - 1))
    }

    /// Whether a prompt of these `words` holds the phrase's context.
    pub(crate) fn applies_to(&self, words: &[&str]) -> bool {
        let is_there =
            |other: &Self| (0..words.len()).any(|at| other.match_at(words, at).is_some());
        self.context.as_deref().is_none_or(is_there)
    }
}

fn match_slots(slots: &[Slot], words: &[&str], place: usize) -> Option<usize> {
    let Some((slot, rest)) = slots.split_first() else { return Some(place) };
    match slot {
        Slot::OneOf(some) => {
            is_at(some, words, place).then(|| match_slots(rest, words, place + 1))?
        }
        Slot::NoneOf(some) => {
            (!is_at(some, words, place)).then(|| match_slots(rest, words, place))?
        }
        Slot::End => (place == words.len()).then(|| match_slots(rest, words, place))?,
        Slot::Gap { except } => (place..=place + LONGEST_GAP)
            .take_while(|&next| next == place || !is_at(except, words, next - 1))
            .find_map(|next| match_slots(rest, words, next)),
    }
}

fn is_at(choices: &[Word], words: &[&str], place: usize) -> bool {
    words.get(place).is_some_and(|word| choices.iter().any(|choice| choice.matches(word)))
}

impl Word {
    fn parse(text: &str) -> Result<Self, Problem> {
        let letters = text.strip_suffix('*').unwrap_or(text);
        if letters.is_empty() || !letters.chars().all(|c| c.is_alphanumeric() || c == '\'') {
            return Err("has a word that is empty, or holds more than letters and a final `*`");
        }
        Ok(if letters == text { Self::Whole } else { Self::Stem }(letters.to_owned()))
    }

    fn matches(&self, word: &str) -> bool {
        match self {
            Self::Whole(whole) => word == whole,
            Self::Stem(stem) => word.starts_with(stem),
        }
    }
}
