//! A route's `when`, in CEL.

mod check;
mod meter;
mod selection;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::common::types::{CelBool, CelInt, CelString, STRING_TYPE};
use cel::common::value::CowVal;
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, FunctionContext, IdedExpr, ParseError, RuntimeOptions, Value};

use self::meter::Meter;
use self::selection::Selection;
use crate::limits::{MAX_CONDITION_BYTES, MAX_CONDITION_ITERATIONS, MAX_CONDITION_NESTING};
use crate::{Content, EvalError, Facts, Patterns, RuleError};

/// Functions that compiling puts in the tree. No one can write a name with `@`.
const METER: &str = "@meter";
const MATCHES: &str = "@matches";

/// Every function here gives a result no larger than its arguments, which the meter relies on.
static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_CONDITION_ITERATIONS));
    (environment.add_member_overload("lowerAscii", "string_lower_ascii", STRING_TYPE, vec![], lower_ascii))
        .expect("the standard library has no lowerAscii");
    Arc::new(environment)
});

#[derive(Debug)]
pub(crate) struct Condition {
    tree: IdedExpr,
    regexes: Arc<[Patterns]>,
    selection: Selection,
    reads_headers: bool,
    cost_per_iteration: usize,
}

impl Condition {
    pub fn compile(text: &str) -> Result<Condition, RuleError> {
        let mut tree = parse(text)?;
        let checked = check::check(&mut tree)?;
        let selection = Selection::of(&mut tree);
        let cost_per_iteration = meter::cost_per_iteration(&mut tree);
        meter::insert(&mut tree);
        let (regexes, reads_headers) = (checked.regexes.into(), checked.reads_headers);
        Ok(Condition { tree, regexes, selection, reads_headers, cost_per_iteration })
    }

    pub fn holds(&self, facts: &Facts, content: &Content) -> Result<bool, EvalError> {
        let meter = Arc::new(Meter::default());
        let on_iteration = || !meter.afford(self.cost_per_iteration);
        let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
        context.set_interrupt(&on_iteration);
        self.add_functions(&mut context, &meter);

        // An absent event or action is empty, not null, so that string functions take it.
        let (event, action) = (facts.github_event().unwrap_or_default(), facts.action.unwrap_or_default());
        for (name, text) in
            [("source", facts.source), ("provider", facts.provider), ("event", event), ("action", action)]
        {
            context.add_variable_as_val(name, Box::new(CelString::from(text)));
        }
        if self.reads_headers {
            context.add_variable_from_value("headers", content.headers().into_iter().collect::<HashMap<_, _>>());
        }
        if let Some(body) = self.selection.read(content) {
            context.add_variable_as_val("body", body);
        }

        match catch_unwind(AssertUnwindSafe(|| context.resolve(&self.tree))) {
            Ok(Ok(Value::Bool(verdict))) => Ok(verdict),
            Ok(Ok(_)) => Err(EvalError::ConditionNotBoolean),
            Ok(Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_))) => {
                Err(EvalError::ConditionMissingField)
            }
            Ok(Err(ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. })) => {
                Err(EvalError::ConditionTooCostly)
            }
            Ok(Err(_)) | Err(_) => Err(EvalError::ConditionFailed),
        }
    }

    fn add_functions(&self, context: &mut Context, meter: &Arc<Meter>) {
        let (for_reads, for_searches, regexes) = (Arc::clone(meter), Arc::clone(meter), Arc::clone(&self.regexes));
        let pass_through: Function = Box::new(move |call| {
            let value = call.args.remove(0);
            if for_reads.afford(meter::cost_of(value.as_ref())) { Ok(value) } else { Err(ExecutionError::Interrupted) }
        });
        let matches: Function = Box::new(move |call| {
            let (Some(text), Some(index)) =
                (call.args[0].downcast_ref::<CelString>(), call.args[1].downcast_ref::<CelInt>())
            else {
                return Err(ExecutionError::function_error("matches", "not a string"));
            };
            let regex = &regexes[*index.inner() as usize];
            if !for_searches.afford_search(regex.search_steps(text)) {
                return Err(ExecutionError::Interrupted);
            }
            Ok(CowVal::owned(CelBool::from(regex.matches(text))))
        });
        for (name, function) in [(METER, pass_through), (MATCHES, matches)] {
            context.add_function(name, function).expect("the standard library has no such name");
        }
    }
}

type Function =
    Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Result<CowVal<'a, 'v>, ExecutionError> + Send + Sync>;

fn parse(text: &str) -> Result<IdedExpr, RuleError> {
    if text.len() > MAX_CONDITION_BYTES {
        return Err(RuleError::new(format_args!("longer than {MAX_CONDITION_BYTES} bytes")));
    }
    // The default parser takes over 100 KiB of stack a level when it is not optimized.
    let parser = PrattParser::new().enable_optional_syntax(true).max_recursion_depth(MAX_CONDITION_NESTING);
    parser.parse(text).map_err(|failure| match failure.errors.first() {
        Some(ParseError { msg, pos: (0, _), .. }) => RuleError::new(msg),
        Some(ParseError { msg, pos: (line, column), .. }) => {
            RuleError::new(msg).within(format_args!("line {line}, column {column}"))
        }
        None => RuleError::new("not a CEL expression"),
    })
}

fn lower_ascii<'a, 'v>(arguments: Vec<CowVal<'a, 'v>>) -> Result<CowVal<'a, 'v>, ExecutionError> {
    let text = arguments[0].downcast_ref::<CelString>().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    Ok(CowVal::owned(CelString::from(text.to_ascii_lowercase())))
}

/// The subexpressions that hold anything the author wrote.
fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut node.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(comprehension) => vec![&mut comprehension.iter_range, &mut comprehension.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}
