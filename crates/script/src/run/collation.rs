//! `localeCompare` as English has it: letters first, then accents, then case.

use std::cmp::Ordering;

/// ASCII's other characters, in the order of Unicode's collation.
const PUNCTUATION: &str = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/// The primary sort key of a character or a run of digits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Base {
    Punctuation(usize),
    Symbol(char),
    /// How many digits there are, and the digits.
    Number(usize, String),
    Letter(char),
}

#[derive(Default)]
struct Key {
    bases: Vec<Base>,
    /// Zero for each base, followed by its combining marks.
    accents: Vec<u32>,
    capitals: Vec<bool>,
}

/// Compares two strings in NFD, as -1, 0 or 1. `numeric` and `sensitivity` are `Intl.Collator`'s.
pub(super) fn compare(left: String, right: String, numeric: bool, sensitivity: String) -> i32 {
    let (left, right) = (Key::of(&left, numeric), Key::of(&right, numeric));
    let unless = |ignoring: [&str; 2], order| {
        if ignoring.contains(&&*sensitivity) { Ordering::Equal } else { order }
    };
    let accents = unless(["base", "case"], left.accents.cmp(&right.accents));
    let case = unless(["base", "accent"], left.capitals.cmp(&right.capitals));
    left.bases.cmp(&right.bases).then(accents).then(case) as i32
}

impl Key {
    fn of(text: &str, numeric: bool) -> Self {
        let mut key = Self::default();
        // `ß` sorts as `ss` with an accent.
        let text = text.replace('ß', "s\u{36f}s");
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            let base = match character {
                '\u{300}'..='\u{36f}' => {
                    key.accents.push(character.into());
                    continue;
                }
                '0'..='9' => {
                    let mut digits = String::from(character);
                    digits.extend(std::iter::from_fn(|| {
                        characters.next_if(|next| numeric && next.is_ascii_digit())
                    }));
                    let digits = digits.trim_start_matches('0');
                    Base::Number(digits.len(), digits.to_owned())
                }
                letter if letter.is_alphanumeric() => {
                    Base::Letter(letter.to_lowercase().next().unwrap_or(letter))
                }
                other => PUNCTUATION.find(other).map_or(Base::Symbol(other), Base::Punctuation),
            };
            key.bases.push(base);
            key.accents.push(0);
            key.capitals.push(character.is_uppercase());
        }
        key
    }
}
