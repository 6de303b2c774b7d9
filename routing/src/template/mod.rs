//! Reshapes a body with a Jinja template whose output is JSON.

mod check;
mod meter;
mod output;
mod values;

use std::sync::LazyLock;

use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};

use self::output::JsonWriter;
use crate::limits::{MAX_TEMPLATE_FUEL, MAX_TEMPLATE_NESTING};
use crate::{Content, EvalError, Facts, RuleError};

const NAME: &str = "template";
const VARIABLES: [&str; 7] = ["body", "headers", "source", "provider", "event", "action", "id"];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_fuel(Some(MAX_TEMPLATE_FUEL));
    environment.set_recursion_limit(2 * MAX_TEMPLATE_NESTING);
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(output::format_hole);
    environment.add_filter("tojson", values::to_json);
    meter::add_filters(&mut environment);
    // Its indentation grows with depth before any fuel is charged.
    environment.remove_filter("pprint");
    // With a namespace, a loop could nest a value deeper than the stack can free.
    environment.remove_global("namespace");
    environment.remove_global("debug");
    environment
});

#[derive(Clone, Debug)]
pub struct Template {
    environment: Environment<'static>,
    /// The variables that it reads. No other is prepared.
    variables: Vec<&'static str>,
}

impl Template {
    pub fn compile(text: &str) -> Result<Template, RuleError> {
        Template::build(text.strip_prefix('\u{feff}').unwrap_or(text)).map_err(|error| error.within(NAME))
    }

    fn build(text: &str) -> Result<Template, RuleError> {
        let mut environment = ENVIRONMENT.clone();
        let assigned = check::check(text, &environment)?;
        let metered = meter::insert(text).map_err(check::syntax_error)?;
        environment.add_template_owned(NAME, metered).map_err(check::syntax_error)?;
        let used = environment.get_template(NAME).map_err(check::syntax_error)?.undeclared_variables(false);
        let is_known = |name: &str| {
            VARIABLES.contains(&name)
                || assigned.contains(&name)
                || environment.globals().any(|(global, _)| global == name)
        };
        if let Some(name) = used.iter().filter(|name| !is_known(name)).min() {
            let known = VARIABLES.join(", ");
            return Err(RuleError::new(format_args!("unknown variable `{name}`; the variables are {known}")));
        }
        let variables = VARIABLES.into_iter().filter(|name| text.contains(name)).collect();
        Ok(Template { environment, variables })
    }

    pub fn render(&self, facts: &Facts, content: &Content) -> Result<Vec<u8>, EvalError> {
        let variables = self.variables.iter().map(|name| (*name, variable(name, facts, content)));
        let mut writer = JsonWriter::default();
        let outcome = (self.environment.get_template(NAME))
            .and_then(|template| template.render_captured_to(Value::from_pairs(variables), &mut writer).map(drop));
        content.within_limits()?;
        writer.finish(outcome.map_err(|error| match error.kind() {
            ErrorKind::OutOfFuel => EvalError::TemplateTooCostly,
            values::TOO_LARGE => EvalError::TemplateTooLarge,
            _ => EvalError::TemplateFailed,
        }))
    }
}

fn variable(name: &str, facts: &Facts, content: &Content) -> Value {
    match name {
        "body" => values::from_json(content.body()),
        "headers" => Value::from_pairs(content.headers()),
        "source" => facts.source.into(),
        "provider" => facts.provider.into(),
        "event" => facts.github_event().into(),
        "action" => facts.action.into(),
        _ => facts.id.into(),
    }
}
