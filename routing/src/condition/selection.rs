//! The parts of the body that a condition can reach. Only those are parsed and handed to CEL.

use std::collections::{BTreeMap, HashMap};

use cel::IdedExpr;
use cel::common::ast::operators::{INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{Expr, LiteralValue};
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt};
use cel::common::value::Val;

use super::children;
use crate::Content;
use crate::json::{Json, Kind};

#[derive(Debug, Default)]
pub(super) struct Selection {
    is_whole: bool,
    fields: BTreeMap<String, Selection>,
}

static WHOLE: Selection = Selection { is_whole: true, fields: BTreeMap::new() };

impl Selection {
    pub fn of(tree: &mut IdedExpr) -> Selection {
        let mut selection = Selection::default();
        selection.collect(tree);
        selection
    }

    fn collect(&mut self, node: &mut IdedExpr) {
        let is_presence_test = matches!(&node.expr, Expr::Select(select) if select.test);
        match self.reach(node) {
            Some(field) => field.is_whole |= !is_presence_test,
            None => children(node).into_iter().for_each(|child| self.collect(child)),
        }
    }

    /// The field that `node` names, if it is a fixed path from `body`.
    fn reach(&mut self, node: &IdedExpr) -> Option<&mut Selection> {
        let (operand, field) = match &node.expr {
            Expr::Ident(name) if name == "body" => return Some(self),
            Expr::Select(select) => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&call.func_name.as_str()) => {
                let Expr::Literal(LiteralValue::String(field)) = &call.args[1].expr else { return None };
                (&call.args[0], field.inner())
            }
            _ => return None,
        };
        Some(self.reach(operand)?.fields.entry(field.to_owned()).or_default())
    }

    /// The value of `body`, or none if the condition does not use it.
    pub fn read<'a>(&self, content: &'a Content) -> Option<Box<dyn Val + 'a>> {
        match self.is_whole {
            true => Some(self.convert(content.body())),
            false if self.fields.is_empty() => None,
            // A map whatever the body is, so that `has(body.field)` is false for text, not an error.
            false => Some(self.convert_fields(content.body())),
        }
    }

    fn convert<'a>(&self, value: &'a Json) -> Box<dyn Val + 'a> {
        match value.kind() {
            Kind::Null => Box::new(CelNull),
            Kind::Boolean(truth) => Box::new(CelBool::from(truth)),
            Kind::String(text) => Box::new(CelString::from(&**text)),
            Kind::Number(digits) => match (digits.parse::<i64>(), digits.parse::<u64>()) {
                (Ok(signed), _) => Box::new(CelInt::from(signed)),
                (_, Ok(unsigned)) => Box::new(CelUInt::from(unsigned)),
                _ => Box::new(CelDouble::from(digits.parse().unwrap_or(f64::NAN))),
            },
            Kind::Array if self.is_whole => {
                Box::new(CelList::from(value.values().map(|item| WHOLE.convert(item)).collect::<Vec<_>>()))
            }
            Kind::Array => Box::new(CelList::default()),
            Kind::Object => self.convert_fields(value),
        }
    }

    fn convert_fields<'a>(&self, object: &'a Json) -> Box<dyn Val + 'a> {
        let fields = object.entries().filter_map(|(name, value)| {
            let selection = if self.is_whole { &WHOLE } else { self.fields.get(&*name)? };
            Some((CelMapKey::from(name.into_owned()), selection.convert(value)))
        });
        Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
    }
}
