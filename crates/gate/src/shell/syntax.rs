//! Parsing within bounds. The parser backtracks and recurses, so deep input never reaches it.

use std::collections::HashSet;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};

use super::{HEREDOC_MARK, Result};
use crate::Denial;

const MAX_BYTES: usize = 64 << 10;
const MAX_TOKENS: usize = 8_000;
const MAX_EXPANSIONS: usize = 100;
/// Each level of parentheses can double the work.
const MAX_NESTING: usize = 8;

pub(super) fn too_complex() -> Denial {
    Denial::unparsable("it is too long, or nested too deeply")
}

pub(super) fn parse(script: &str) -> Result<Program> {
    if script.len() > MAX_BYTES || expansions(script) > MAX_EXPANSIONS {
        return Err(too_complex());
    }
    let options = ParserOptions::default();
    let tokens = uncached_tokenize_str(&format!("{script}\n"), &options.tokenizer_options())
        .map_err(Denial::unparsable)?;
    if tokens.len() > MAX_TOKENS || nesting(&tokens) > MAX_NESTING {
        return Err(too_complex());
    }
    // The parser panics on a descriptor that does not fit its integer.
    let overflows = |pair: &[Token]| {
        let (number, operator) = (pair[0].to_str(), pair[1].to_str());
        operator.starts_with(['<', '>'])
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && number.len() > 9
            && pair[0].location().end.index == pair[1].location().start.index
    };
    if tokens.windows(2).any(overflows) {
        return Err(Denial::unparsable("a number before a redirection is too large"));
    }
    parse_tokens(&tokens, &options).map_err(Denial::unparsable)
}

/// How many expansions could hold another.
fn expansions(script: &str) -> usize {
    let can_nest = |rest: &&str| match rest.strip_prefix('{') {
        Some(name) => !name.trim_start_matches(super::is_name_part).starts_with('}'),
        None => rest.starts_with(['(', '[']),
    };
    script.split('$').skip(1).filter(can_nest).count()
}

/// An upper bound on how deeply `tokens` nest.
fn nesting(tokens: &[Token]) -> usize {
    let (mut open, mut deepest, mut prefixes) = (Vec::new(), 0, 0);
    let mut starts_command = true;
    for token in tokens {
        let (text, is_operator) = (token.to_str(), matches!(token, Token::Operator(..)));
        let closer = match text {
            "(" => Some(")"),
            "{" => Some("}"),
            "if" if starts_command => Some("fi"),
            "case" if starts_command => Some("esac"),
            "for" | "until" | "while" if starts_command => Some("done"),
            _ => None,
        };
        if open.last() == Some(&text) && starts_command | is_operator {
            open.pop();
        }
        open.extend(closer);
        prefixes = if matches!(text, "!" | "coproc") { prefixes + 1 } else { 0 };
        deepest = deepest.max(open.len() + prefixes);
        starts_command = is_operator
            || closer.is_some()
            || matches!(
                text,
                "!" | "}"
                    | "coproc"
                    | "do"
                    | "done"
                    | "elif"
                    | "else"
                    | "esac"
                    | "fi"
                    | "then"
                    | "time"
            );
    }
    deepest
}

/// `script` with a numbered mark for the body of each here-document, and those bodies.
///
/// A body is free text, which may be long and unbalanced. This only guesses where one is, so the
/// caller must see the parser take each mark for a whole body.
pub(super) fn extract_heredocs(script: &str) -> (String, Vec<String>) {
    let (mut marked, mut bodies) = (String::new(), Vec::new());
    let all: HashSet<&str> = script.lines().map(|line| line.trim_start_matches('\t')).collect();
    let mut lines = script.split_inclusive('\n');
    while let Some(line) = lines.next() {
        marked.push_str(line);
        for (tag, strips_tabs) in tags(line).filter(|(tag, _)| all.contains(tag.as_str())) {
            let mut body = String::new();
            for line in lines.by_ref() {
                let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
                if line.strip_suffix('\n').unwrap_or(line) == tag {
                    break;
                }
                body.push_str(line);
            }
            marked += &format!("{HEREDOC_MARK}{}\n{tag}\n", bodies.len());
            bodies.push(body);
        }
    }
    (marked, bodies)
}

fn tags(line: &str) -> impl Iterator<Item = (String, bool)> {
    line.split("<<").skip(1).filter_map(|rest| {
        let word = rest.strip_prefix('-').unwrap_or(rest).trim_start();
        let word = word.split(|c: char| c.is_whitespace() || ";|&<>()".contains(c)).next()?;
        let tag = word.replace(['\'', '"', '\\'], "");
        (!tag.is_empty()).then_some((tag, rest.starts_with('-')))
    })
}
