//! Checks one object by itself and parts its credentials from its settings. It needs no ledger, so `check` uses it too.

mod chat;
mod queue;
mod source;
mod target;

use hookledger_routing::{Rule, RuleText, Template};
use hookledger_schemas::DEFAULT_TENANT;
use hookledger_schemas::command::Object;
use hookledger_schemas::event::{Origin, Saved};
use hookledger_schemas::settings::{Invalid, Route, Tenant, check_name};
pub(crate) use queue::access_of;
pub(crate) use source::{KnownEvents, known_events};
pub use source::{provider_for, provider_settings};

use super::credentials::Credentials;

/// An object that is ready to be saved or declared.
pub struct Prepared {
    pub object: Object,
    pub(super) credentials: Credentials,
}

fn saved<T>(id: &str, settings: T) -> Box<Saved<T>> {
    Box::new(Saved { id: id.into(), origin: Origin::Api, settings, credentials: None })
}

impl Prepared {
    pub fn tenant(id: &str, settings: Tenant) -> Result<Self, Invalid> {
        check_name("id", id)?;
        settings.check()?;
        Ok(Self { object: Object::Tenant(saved(id, settings)), credentials: Credentials::default() })
    }

    pub fn route(id: &str, mut settings: Route) -> Result<Self, Invalid> {
        check_name("id", id)?;
        settings.tenant.get_or_insert_with(|| DEFAULT_TENANT.into());
        settings.check()?;
        rule_of(&settings)?;
        check_template(settings.template.as_deref())?;
        Ok(Self { object: Object::Route(saved(id, settings)), credentials: Credentials::default() })
    }
}

fn check_template(template: Option<&str>) -> Result<(), Invalid> {
    template.map(Template::compile).transpose().map(drop).map_err(|error| Invalid::new("template", error))
}

pub(crate) fn rule_of(route: &Route) -> Result<Rule, Invalid> {
    let compile = |field, matches, exclude, when| {
        Rule::compile(&RuleText { matches, exclude, when }).map_err(|error| Invalid::new(field, error))
    };
    let [matches, exclude] = [&route.matches, &route.exclude].map(|patterns| patterns.clone().into_iter().collect());
    let none = Default::default();
    compile("when", &matches, &exclude, route.when.as_deref()).map_err(|of_the_whole| {
        // Each part is tried alone only to name the one at fault.
        let of_a_part = compile("match", &matches, &none, None).and(compile("exclude", &none, &exclude, None));
        of_a_part.err().unwrap_or(of_the_whole)
    })
}
