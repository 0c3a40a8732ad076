//! Asks QuickJS whether a script compiles, and if not, where it goes wrong.

use muleteer_core::{Fault, FaultKind};
use rquickjs::context::intrinsic::{Eval, RegExpCompiler};
use rquickjs::{CatchResultExt, CaughtError, Context, Module, Runtime};

use super::SourceText;

/// Half of this stack holds the deepest accepted script, even in a build with no optimisation.
const STACK_BYTES: usize = 4 << 20;

#[derive(PartialEq, Eq)]
pub(super) enum CompileError {
    TooDeep,
    Syntax(String),
}

/// Where and why `body` does not compile, if it does not.
pub(super) fn compile_error(
    source: &SourceText,
    body: &str,
) -> Result<Option<(usize, CompileError)>, Fault> {
    let context =
        Runtime::new().and_then(|runtime| Context::custom::<(Eval, RegExpCompiler)>(&runtime));
    let context = context.map_err(|error| {
        Fault::new(FaultKind::Internal, format!("cannot start QuickJS: {error}"))
    })?;
    let compile = |body: &str, stack_bytes: usize| {
        context.runtime().set_max_stack_size(stack_bytes);
        compile(&context, source, body)
    };
    let Some(outcome) = compile(body, STACK_BYTES) else { return Ok(None) };
    Ok(Some(match outcome {
        // Some overflows are reported as a syntax error, at whatever place the stack ran out.
        (Some(offset), _) if compile(body, STACK_BYTES / 2).as_ref() != Some(&outcome) => {
            (offset, CompileError::TooDeep)
        }
        (Some(offset), error) => (offset, error),
        // An overflow or a bad regular expression has no position.
        (None, _) => {
            let fails_alike = |start: &str| compile(start, STACK_BYTES).as_ref() == Some(&outcome);
            (longest_start_unless(body, fails_alike), outcome.1)
        }
    }))
}

/// Compiles `body` as a module, which is the one way to compile without running.
fn compile(
    context: &Context,
    source: &SourceText,
    body: &str,
) -> Option<(Option<usize>, CompileError)> {
    context.with(|ctx| {
        let (message, stack) =
            match Module::declare(ctx.clone(), source.name(), SourceText::wrap(body)).catch(&ctx) {
                Ok(_) => return None,
                Err(CaughtError::Exception(error)) => {
                    (error.message().unwrap_or_default(), error.stack())
                }
                Err(other) => (other.to_string(), None),
            };
        let offset =
            stack.unwrap_or_default().lines().find_map(|frame| source.offset_of_frame(frame, &[]));
        let is_overflow = message.contains("call stack") || message.contains("stack overflow");
        Some((
            offset,
            if is_overflow { CompileError::TooDeep } else { CompileError::Syntax(message) },
        ))
    })
}

/// The length of the longest prefix of `text` that does not fail, found by bisection.
fn longest_start_unless(text: &str, fails: impl Fn(&str) -> bool) -> usize {
    let (mut passing, mut failing) = (0, text.len());
    while failing - passing > 1 {
        let middle = usize::midpoint(passing, failing);
        match fails(&text[..text.floor_char_boundary(middle)]) {
            true => failing = middle,
            false => passing = middle,
        }
    }
    passing
}
