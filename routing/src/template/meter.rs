//! Charges fuel for a value before the engine prints or compares it.
//!
//! The engine charges afterwards, or for the top level alone. But lists share their items, so sixty rounds of
//! `set s = [s, s]` cost next to nothing and `s ~ ""` then never ends. Compiling therefore passes each operand of such
//! an operation through a filter that walks it, paying as it goes.

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt};
use minijinja::machinery::parse;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::NAME;
use crate::json::Json;

const WEIGH: &str = "_weigh";
const WEIGH_TEXT: &str = "_weigh_text";
const BYTES_PER_FUEL: usize = 32;
/// These look at no more than one item.
const SHALLOW_FILTERS: [&str; 5] = ["length", "count", "default", "d", "first"];
const SHALLOW_TESTS: [&str; 6] = ["defined", "undefined", "none", "string", "mapping", "sequence"];

pub(super) fn add_filters(environment: &mut Environment) {
    environment.add_filter(WEIGH, weigh);
    // Indexing walks a string but not a list.
    environment.add_filter(WEIGH_TEXT, |state: &State, value: Value| match value.kind() {
        ValueKind::String => weigh(state, value),
        _ => Ok(value),
    });
}

fn weigh(state: &State, value: Value) -> Result<Value, Error> {
    let mut pending = vec![value.clone()];
    while let Some(next) = pending.pop() {
        if let Some(text) = next.as_str().or_else(|| next.downcast_object_ref().map(Json::written)) {
            state.consume_fuel((text.len() / BYTES_PER_FUEL) as u64)?;
        } else if next.as_object().is_some() {
            for item in next.try_iter().into_iter().flatten() {
                state.consume_fuel(1)?;
                if next.kind() == ValueKind::Map {
                    pending.push(next.get_item(&item)?);
                }
                pending.push(item);
            }
        }
    }
    Ok(value)
}

/// The template with its operands wrapped. Lines keep their numbers.
pub(super) fn insert(text: &str) -> Result<String, Error> {
    let mut insertions = Insertions::default();
    insertions.statement(&parse(text, NAME, Default::default())?);
    // The sort is stable, so that where several operands end together the innermost closes first.
    insertions.0.sort_by_key(|(at, _)| *at);
    let (mut metered, mut copied) = (String::new(), 0);
    for (at, insertion) in insertions.0 {
        metered.extend([&text[copied..at as usize], &insertion]);
        copied = at as usize;
    }
    Ok(metered + &text[copied..])
}

#[derive(Default)]
struct Insertions(Vec<(u32, String)>);

impl Insertions {
    fn statement(&mut self, statement: &Stmt) {
        let (expressions, blocks): (Vec<&Expr>, Vec<&[Stmt]>) = match statement {
            Stmt::Template(template) => (vec![], vec![&template.children]),
            Stmt::EmitRaw(_) => (vec![], vec![]),
            Stmt::EmitExpr(emit) => (vec![&emit.expr], vec![]),
            Stmt::ForLoop(each) => {
                ([&each.iter].into_iter().chain(&each.filter_expr).collect(), vec![&each.body, &each.else_body])
            }
            Stmt::IfCond(choice) => (vec![&choice.expr], vec![&choice.true_body, &choice.false_body]),
            Stmt::WithBlock(with) => (with.assignments.iter().map(|(_, value)| value).collect(), vec![&with.body]),
            Stmt::Set(set) => (vec![&set.expr], vec![]),
            Stmt::SetBlock(set) => (set.filter.iter().collect(), vec![&set.body]),
            Stmt::AutoEscape(block) => (vec![&block.enabled], vec![&block.body]),
            Stmt::FilterBlock(block) => (vec![&block.filter], vec![&block.body]),
            Stmt::Do(run) => {
                arguments(&run.call.args).for_each(|argument| _ = self.expression(argument, Some(WEIGH)));
                (vec![&run.call.expr], vec![])
            }
        };
        expressions.into_iter().for_each(|expression| _ = self.expression(expression, None));
        blocks.into_iter().flatten().for_each(|inner| self.statement(inner));
    }

    /// Returns where the expression starts, which for a filter or a field is before its own span.
    fn expression(&mut self, expression: &Expr, wanted: Option<&str>) -> u32 {
        let span = expression.span();
        let (passed_on, consumed) = operands(expression);
        let is_indexed = matches!(expression, Expr::GetItem(_));
        let passed_on = passed_on.into_iter().map(|inner| (inner, is_indexed.then_some(WEIGH_TEXT)));
        let operands = passed_on.chain(consumed.into_iter().map(|inner| (inner, Some(WEIGH))));
        let start = operands.map(|(inner, wanted)| self.expression(inner, wanted)).fold(span.start_offset, u32::min);
        match (expression, filter_for(expression, wanted)) {
            (_, None) => {}
            (Expr::Filter(_), Some(filter)) => self.0.push((span.end_offset, format!("|{filter}"))),
            (_, Some(filter)) => self.0.extend([(start, "((".to_owned()), (span.end_offset, format!(")|{filter})"))]),
        }
        start
    }
}

/// None for constants, and for results that are no larger than operands which have been paid for.
fn filter_for<'a>(expression: &Expr, wanted: Option<&'a str>) -> Option<&'a str> {
    match expression {
        Expr::Const(_) | Expr::UnaryOp(_) | Expr::Compare(_) | Expr::Test(_) => None,
        Expr::BinOp(binary) => match binary.op {
            // The engine repeats a list lazily and for nothing.
            BinOpKind::Mul => Some(WEIGH),
            BinOpKind::ScAnd | BinOpKind::ScOr => wanted,
            _ => None,
        },
        _ => wanted,
    }
}

/// The operands that the engine only passes on, and those that it may look through.
fn operands<'a, 's>(expression: &'a Expr<'s>) -> (Vec<&'a Expr<'s>>, Vec<&'a Expr<'s>>) {
    match expression {
        Expr::Var(_) | Expr::Const(_) => (vec![], vec![]),
        Expr::UnaryOp(unary) => (vec![&unary.expr], vec![]),
        Expr::BinOp(binary) if matches!(binary.op, BinOpKind::ScAnd | BinOpKind::ScOr | BinOpKind::Mul) => {
            (vec![&binary.left, &binary.right], vec![])
        }
        Expr::BinOp(binary) => (vec![], vec![&binary.left, &binary.right]),
        Expr::Compare(chain) => (vec![], chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]).collect()),
        Expr::IfExpr(choice) => {
            ([&choice.test_expr, &choice.true_expr].into_iter().chain(&choice.false_expr).collect(), vec![])
        }
        Expr::Filter(filter) if SHALLOW_FILTERS.contains(&filter.name) => {
            (filter.expr.iter().collect(), arguments(&filter.args).collect())
        }
        Expr::Filter(filter) => (vec![], arguments(&filter.args).chain(&filter.expr).collect()),
        Expr::Test(test) if SHALLOW_TESTS.contains(&test.name) && test.args.is_empty() => (vec![&test.expr], vec![]),
        Expr::Test(test) => (vec![], arguments(&test.args).chain([&test.expr]).collect()),
        Expr::GetAttr(field) => (vec![&field.expr], vec![]),
        Expr::GetItem(item) => (vec![&item.expr], vec![&item.subscript_expr]),
        Expr::Slice(slice) => {
            ([&slice.start, &slice.stop, &slice.step].into_iter().flatten().collect(), vec![&slice.expr])
        }
        Expr::Call(call) => (vec![&call.expr], arguments(&call.args).collect()),
        Expr::List(list) => (list.items.iter().collect(), vec![]),
        Expr::Tuple(tuple) => (tuple.items.iter().collect(), vec![]),
        Expr::Map(map) => (map.values.iter().collect(), map.keys.iter().collect()),
    }
}

fn arguments<'a, 's>(arguments: &'a [CallArg<'s>]) -> impl Iterator<Item = &'a Expr<'s>> {
    arguments.iter().map(|argument| match argument {
        CallArg::Pos(value) | CallArg::Kwarg(_, value) | CallArg::PosSplat(value) | CallArg::KwargSplat(value) => value,
    })
}
