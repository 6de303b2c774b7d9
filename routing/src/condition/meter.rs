//! Bounds a condition's time and memory, which a count of iterations does not: `[s].map(s, s + s)` doubles a string
//! in one.
//!
//! Whatever an expression builds is made of the variables that it reads and the literals in it. So each read is charged
//! the size of its value, and each iteration the size of the loops' text.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cel::IdedExpr;
use cel::common::ast::operators::INDEX;
use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::{METER, children};
use crate::limits::{MAX_CONDITION_COST, MAX_SEARCH_STEPS};

/// About what a value takes in memory besides its text.
const VALUE_COST: usize = 32;

#[derive(Default)]
pub(super) struct Meter {
    spent: AtomicUsize,
}

impl Meter {
    pub fn afford(&self, cost: usize) -> bool {
        self.spent.fetch_add(cost, Relaxed) + cost <= MAX_CONDITION_COST
    }

    /// The whole budget pays for as much searching as a filter may do.
    pub fn afford_search(&self, steps: usize) -> bool {
        self.afford(steps / (MAX_SEARCH_STEPS / MAX_CONDITION_COST))
    }
}

pub(super) fn cost_of(value: &dyn Val) -> usize {
    let contents = if let Some(text) = value.downcast_ref::<CelString>() {
        text.len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.iter().map(|item| cost_of(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| cost_of(key.inner()) + cost_of(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, cost_of)
    };
    VALUE_COST + contents
}

pub(super) fn cost_per_iteration(node: &mut IdedExpr) -> usize {
    match &mut node.expr {
        Expr::Comprehension(comprehension) => {
            cost_per_iteration(&mut comprehension.iter_range).max(cost_of_text(&mut comprehension.loop_step))
        }
        _ => children(node).into_iter().map(cost_per_iteration).max().unwrap_or(0),
    }
}

fn cost_of_text(node: &mut IdedExpr) -> usize {
    match &node.expr {
        Expr::Literal(literal) => cost_of(literal.to_val().as_ref()),
        _ => VALUE_COST + children(node).into_iter().map(cost_of_text).sum::<usize>(),
    }
}

/// Wraps each read, such as `commit.author["name"]`, in a call to the meter.
pub(super) fn insert(node: &mut IdedExpr) {
    if !is_read(node) {
        return children(node).into_iter().for_each(insert);
    }
    insert_in_indexes(node);
    let args = vec![mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: METER.to_owned(), target: None, args });
}

fn insert_in_indexes(read: &mut IdedExpr) {
    let mut parts = children(read).into_iter();
    if let Some(operand) = parts.next() {
        insert_in_indexes(operand);
    }
    parts.for_each(insert);
}

fn is_read(node: &IdedExpr) -> bool {
    match &node.expr {
        // A macro's accumulator grows in place, by values that have been charged already.
        Expr::Ident(name) => !name.starts_with('@'),
        Expr::Select(select) => is_read(&select.operand),
        Expr::Call(call) => call.func_name == INDEX && is_read(&call.args[0]),
        _ => false,
    }
}
