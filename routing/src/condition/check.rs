//! Refuses, when a condition is saved, what could only fail later, and compiles its regular expressions once.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue};

use super::{ENVIRONMENT, MATCHES, children};
use crate::limits::{MAX_COMPILED_BYTES, MAX_CONDITION_DEPTH};
use crate::{Patterns, RuleError};

const VARIABLES: [&str; 6] = ["body", "headers", "source", "provider", "event", "action"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

#[derive(Default)]
pub(super) struct Checked {
    pub regexes: Vec<Patterns>,
    pub reads_headers: bool,
}

pub(super) fn check(tree: &mut IdedExpr) -> Result<Checked, RuleError> {
    let mut checked = Checked::default();
    checked.visit(tree, &[], 1)?;
    Ok(checked)
}

impl Checked {
    fn visit(&mut self, node: &mut IdedExpr, bound: &[&str], depth: usize) -> Result<(), RuleError> {
        if depth > MAX_CONDITION_DEPTH {
            return Err(RuleError::new(format_args!("nested more than {MAX_CONDITION_DEPTH} deep")));
        }
        match &mut node.expr {
            Expr::Ident(name) if ![&VARIABLES[..], &TYPES, bound].concat().contains(&name.as_str()) => {
                let known = VARIABLES.join(", ");
                return Err(RuleError::new(format_args!("unknown variable `{name}`; the variables are {known}")));
            }
            Expr::Ident(name) => self.reads_headers |= name == "headers",
            Expr::Call(call) if call.func_name == "matches" => self.compile_regex(call)?,
            Expr::Call(CallExpr { func_name: name, .. }) => {
                let is_operator = !name.starts_with(char::is_alphabetic);
                if !is_operator && ENVIRONMENT.function(name).is_none() {
                    return Err(RuleError::new(format_args!("unknown function `{name}`")));
                }
            }
            Expr::Comprehension(comprehension) => {
                self.visit(&mut comprehension.iter_range, bound, depth + 1)?;
                let inner = [bound, &[&comprehension.iter_var, &comprehension.accu_var]].concat();
                return self.visit(&mut comprehension.loop_step, &inner, depth + 1);
            }
            Expr::Struct(message) => return Err(RuleError::new(format_args!("unknown type `{}`", message.type_name))),
            _ => {}
        }
        children(node).into_iter().try_for_each(|child| self.visit(child, bound, depth + 1))
    }

    /// Turns `text.matches("…")` into `@matches(text, index)`.
    fn compile_regex(&mut self, call: &mut CallExpr) -> Result<(), RuleError> {
        call.args.splice(..0, call.target.take().map(|target| *target));
        let [_, IdedExpr { expr: Expr::Literal(LiteralValue::String(pattern)), .. }] = &call.args[..] else {
            return Err(RuleError::new("the pattern of `matches` must be one string literal"));
        };
        let index = self.regexes.len() as i64;
        self.regexes.push(Patterns::exact_regex(pattern)?);
        if self.regexes.iter().map(Patterns::compiled_bytes).sum::<usize>() > MAX_COMPILED_BYTES {
            return Err(RuleError::new(format_args!("the patterns compile to more than {MAX_COMPILED_BYTES} bytes")));
        }
        call.func_name = MATCHES.to_owned();
        call.args[1].expr = Expr::Literal(LiteralValue::Int(index.into()));
        Ok(())
    }
}
