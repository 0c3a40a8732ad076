//! What is worth keeping from a script's tree: the places that QuickJS cannot point at.

use std::ops::Range;

use muleteer_core::Fault;
use oxc_ast::AstKind;
use oxc_ast::ast::{BinaryExpression, Expression, Program, Statement};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use super::Listing;

/// How deep statements and expressions may be inside one another.
pub(super) const MAX_DEPTH: usize = 500;

/// Takes the place of `throw`, in as many bytes. Its setter notes the stack and then throws.
pub(crate) const THROW: &str = "ǂ._=";

/// Offsets in the script's text, in order.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// Each `throw`. What it throws may not be an `Error`, and then has no stack of its own.
    throws: Vec<usize>,
    /// Each `return` from the script itself.
    returns: Vec<usize>,
    loops: Vec<Loop>,
}

#[derive(Debug)]
struct Loop {
    range: Range<usize>,
    is_empty: bool,
}

impl Outline {
    pub(super) fn of(listing: &Listing, program: &Program) -> Result<Self, Fault> {
        let mut survey = Survey::default();
        survey.visit_program(program);
        survey.outline.loops.sort_by_key(|it| it.range.start);
        survey.too_deep.map_or(Ok(survey.outline), |offset| Err(too_deep(listing, offset)))
    }

    pub(super) fn with_throws_traced(&self, mut body: String) -> String {
        for &offset in &self.throws {
            body.replace_range(offset..offset + THROW.len(), THROW);
        }
        body
    }

    /// Where the result came from, if there is only one such place.
    pub(crate) fn only_return(&self) -> Option<usize> {
        self.returns.first().copied().filter(|_| self.returns.len() == 1)
    }

    /// The start of the innermost loop around `offset`.
    pub(crate) fn loop_around(&self, offset: usize) -> Option<usize> {
        self.loops.iter().rfind(|it| it.range.contains(&offset)).map(|it| it.range.start)
    }

    /// QuickJS has no position for a loop with nothing in it, and gives that of earlier code.
    pub(crate) fn empty_loop_after(&self, offset: usize) -> Option<usize> {
        self.loops
            .iter()
            .find(|it| it.range.start >= offset)
            .filter(|it| it.is_empty)
            .map(|it| it.range.start)
    }
}

pub(super) fn too_deep(listing: &Listing, offset: usize) -> Fault {
    listing
        .fault(offset, format!("the script is nested too deeply: the limit is {MAX_DEPTH} levels"))
        .hint("move the inner parts into variables or functions of their own")
}

/// The operands of `a + b + c`, from left to right.
///
/// Such a chain is as deep as it is long in the tree, but flat to its author and to both parsers.
pub(super) fn operands<'t, 'a>(
    last: &'t BinaryExpression<'a>,
    is_link: impl Fn(&BinaryExpression) -> bool,
) -> Vec<&'t Expression<'a>> {
    let (mut operands, mut left) = (vec![&last.right], &last.left);
    while let Expression::BinaryExpression(link) = left
        && is_link(link)
    {
        operands.push(&link.right);
        left = &link.left;
    }
    operands.push(left);
    operands.reverse();
    operands
}

#[derive(Default)]
struct Survey {
    outline: Outline,
    depth: usize,
    functions: usize,
    too_deep: Option<usize>,
}

impl Survey {
    fn descend(&mut self, span: Span, visit: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            self.too_deep.get_or_insert(span.start as usize);
            return;
        }
        self.depth += 1;
        visit(self);
        self.depth -= 1;
    }

    fn note_loop(&mut self, span: Span, body: &Statement) {
        let is_empty = match body {
            Statement::BlockStatement(block) => block.body.is_empty(),
            other => matches!(other, Statement::EmptyStatement(_)),
        };
        self.outline.loops.push(Loop { range: span.start as usize..span.end as usize, is_empty });
    }
}

impl<'a> Visit<'a> for Survey {
    fn enter_node(&mut self, node: AstKind<'a>) {
        match node {
            AstKind::FunctionBody(_) => self.functions += 1,
            AstKind::ReturnStatement(it) if self.functions == 0 => {
                self.outline.returns.push(it.span.start as usize)
            }
            // An assignment would take only the first part of `throw a, b`.
            AstKind::ThrowStatement(it)
                if !matches!(it.argument, Expression::SequenceExpression(_)) =>
            {
                self.outline.throws.push(it.span.start as usize);
            }
            AstKind::WhileStatement(it) => self.note_loop(it.span, &it.body),
            AstKind::DoWhileStatement(it) => self.note_loop(it.span, &it.body),
            AstKind::ForStatement(it) => self.note_loop(it.span, &it.body),
            _ => {}
        }
    }

    fn leave_node(&mut self, node: AstKind<'a>) {
        if matches!(node, AstKind::FunctionBody(_)) {
            self.functions -= 1;
        }
    }

    fn visit_statement(&mut self, statement: &Statement<'a>) {
        self.descend(statement.span(), |survey| walk::walk_statement(survey, statement));
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        self.descend(expression.span(), |survey| walk::walk_expression(survey, expression));
    }

    fn visit_binary_expression(&mut self, chain: &BinaryExpression<'a>) {
        for operand in operands(chain, |_| true) {
            self.visit_expression(operand);
        }
    }
}
