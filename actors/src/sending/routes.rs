//! A tenant's routes, compiled, and what they make of a delivery.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hookledger_chat::Run;
use hookledger_routing::{Content, Facts, OrderKey, Rule};
use hookledger_schemas::command::Plan;
use hookledger_schemas::delivery::{Delivery, Unrouted};
use hookledger_schemas::event::{Assignment, Reach, SendStatus, TrustMode};
use hookledger_schemas::registry::TenantState;
use hookledger_schemas::settings::{Invalid, Route};
use hookledger_schemas::{Position, Text};

use crate::configuration::rule_of;
use crate::sealed::Envelope;
use crate::{Error, Ledger, Result};

pub(super) const PAYLOAD_UNREADABLE: &str = "payload_unreadable";
pub(super) const PANICKED: &str = "panicked";

pub(super) struct RouteBook {
    /// Ordinary routes in order, then fallbacks in order.
    routes: Vec<Compiled>,
    order_keys: Vec<(Text, OrderKey)>,
}

struct Compiled {
    id: Text,
    settings: Route,
    version: Position,
    withdrawn: Option<Position>,
    rule: Rule,
}

/// Why a delivery cannot be routed, and by which route.
struct Fault(&'static str, Option<Text>);

pub(super) fn facts<'a>(delivery: &'a Delivery, id: &'a str) -> Facts<'a> {
    let (event, action) = (delivery.event_type.as_deref(), delivery.action.as_deref());
    Facts { id, source: &delivery.source, provider: &delivery.provider, event, action }
}

/// Lends out a request as rules and templates read it.
pub(super) fn with_content<T>(
    delivery: &Delivery,
    envelope: &Envelope,
    body: &[u8],
    read: impl FnOnce(&Facts, &Content) -> T,
) -> T {
    let headers: Vec<_> = envelope.headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let (id, text) = (Text::of(delivery.id), envelope.text(body));
    read(&facts(delivery, &id), &Content::new(&delivery.provider, delivery.event_type.as_deref(), &headers, &text))
}

impl Ledger {
    pub(crate) fn with_content<T>(&self, delivery: &Delivery, read: impl FnOnce(&Facts, &Content) -> T) -> Result<T> {
        Ok(with_content(delivery, &self.envelope(delivery.into())?, &self.body(delivery.into())?, read))
    }
}

/// Anyone can post to an open source, so a route has to ask for it by name.
pub(super) fn is_barred(rule: &Rule, delivery: &Delivery) -> bool {
    delivery.trust_mode == TrustMode::Open && !rule.names_source(&delivery.source)
}

/// A rule's verdict, where it needs no payload.
pub(super) fn screen(rule: &Rule, delivery: &Delivery, facts: &Facts) -> Option<bool> {
    if is_barred(rule, delivery) { Some(false) } else { rule.screen(facts) }
}

/// Routes are tried in this order, and those that it leaves equal by name.
pub(super) fn rank(route: &Route) -> (bool, i64) {
    (route.fallback, route.order.unwrap_or_default())
}

impl RouteBook {
    pub fn compile(tenant: &TenantState) -> Result<Self> {
        let mut routes = Vec::new();
        for (id, entry) in tenant.routes.iter().filter(|(_, entry)| entry.settings.enabled) {
            let (settings, rule) = (entry.settings.clone(), rule_of(&entry.settings)?);
            routes.push(Compiled {
                id: id.clone(),
                settings,
                version: entry.version,
                withdrawn: entry.withdrawn,
                rule,
            });
        }
        routes.sort_by_key(|route| rank(&route.settings));
        let order_keys = tenant.targets.iter().filter_map(|(id, entry)| {
            let key =
                OrderKey::compile(entry.settings.order_by.as_ref()?).map_err(|error| Invalid::new("order_by", error));
            Some(key.map(|key| (id.clone(), key)))
        });
        Ok(Self { routes, order_keys: order_keys.collect::<std::result::Result<_, _>>()? })
    }

    pub fn plan(&self, ledger: &Ledger, tenant: &TenantState, delivery: &Delivery, waiting: &Unrouted) -> Result<Plan> {
        let assign =
            |facts: &Facts, content: Option<&Content>| self.assign(ledger, tenant, delivery, waiting, facts, content);
        let assigned = catch_unwind(AssertUnwindSafe(|| match assign(&facts(delivery, ""), None) {
            Some(settled) => Ok(settled),
            None => ledger
                .with_content(delivery, |facts, content| assign(facts, Some(content)).expect("it has the content")),
        }));
        let Fault(reason, route) = match assigned {
            Ok(Ok(Ok(targets))) => return Ok(Plan::Send { routes_version: tenant.routes_version, targets }),
            Ok(Ok(Err(fault))) => fault,
            Ok(Err(Error::Unreadable(_) | Error::Erased)) => Fault(PAYLOAD_UNREADABLE, None),
            Ok(Err(error)) => return Err(error),
            Err(_) => Fault(PANICKED, None),
        };
        Ok(Plan::Fail { reason: reason.into(), route })
    }

    /// None when it cannot be done without the content.
    fn assign(
        &self,
        ledger: &Ledger,
        tenant: &TenantState,
        delivery: &Delivery,
        waiting: &Unrouted,
        facts: &Facts,
        content: Option<&Content>,
    ) -> Option<std::result::Result<Vec<Assignment>, Fault>> {
        let matched = match self.matching(delivery, waiting, facts, content)? {
            Ok(matched) => matched,
            Err(fault) => return Some(Err(fault)),
        };
        let mut assignments: Vec<Assignment> = Vec::new();
        for target in reached(&matched, tenant, delivery, &waiting.reach) {
            if assignments.iter().any(|earlier| earlier.target == *target) {
                continue;
            }
            let route = matched.iter().find(|route| route.settings.targets.0.contains(target));
            let order_key = match self.order_keys.iter().find(|(id, _)| id == target) {
                Some((_, key)) => {
                    key.of(facts, content?).map(|value| ledger.key("order", &[target.as_bytes(), value.as_bytes()]))
                }
                // The events of one run take turns, so that each finds the message that the one before left.
                None if Run::may_be_in(facts)
                    && tenant.targets.get(target).is_some_and(|own| own.settings.kind.is_chat()) =>
                {
                    Run::of(facts, content?).map(|run| ledger.key("order", &[target.as_bytes(), run.name.as_bytes()]))
                }
                None => None,
            };
            // With no route to say otherwise, a target gets the shape that it was to get before.
            let earlier_template = || delivery.send_to(target)?.assignment.template;
            assignments.push(Assignment {
                target: target.clone(),
                generation: tenant.targets.get(target).map_or(0, |entry| entry.created),
                route: route.map(|route| route.id.clone()),
                template: route
                    .map_or_else(earlier_template, |route| route.settings.template.as_ref().and(Some(route.version))),
                order_key,
            });
        }
        Some(Ok(assignments))
    }

    fn matching(
        &self,
        delivery: &Delivery,
        waiting: &Unrouted,
        facts: &Facts,
        content: Option<&Content>,
    ) -> Option<std::result::Result<Vec<&Compiled>, Fault>> {
        let mut matched: Vec<&Compiled> = Vec::new();
        // A route that has left the file still takes what was waiting then, so a start with the wrong file drops nothing.
        for route in
            self.routes.iter().filter(|route| route.withdrawn.is_none_or(|withdrawn| waiting.since < withdrawn))
        {
            if route.settings.fallback && matched.iter().any(|earlier| !earlier.settings.fallback) {
                break;
            }
            let verdict = match screen(&route.rule, delivery, facts) {
                Some(verdict) => Ok(verdict),
                None => route.rule.matches(facts, content?),
            };
            match verdict {
                Ok(false) => continue,
                Ok(true) => matched.push(route),
                Err(_) if matches!(waiting.reach, Reach::Targets(_)) => continue,
                Err(error) => return Some(Err(Fault(error.code(), Some(route.id.clone())))),
            }
            if route.settings.stop {
                break;
            }
        }
        Some(Ok(matched))
    }
}

/// The targets that this round goes to, perhaps with repeats.
fn reached<'a>(
    matched: &[&'a Compiled],
    tenant: &TenantState,
    delivery: &'a Delivery,
    reach: &'a Reach,
) -> Vec<&'a Text> {
    let named = matched.iter().flat_map(|route| &route.settings.targets.0);
    match reach {
        Reach::All => named.collect(),
        Reach::Targets(targets) => targets.iter().collect(),
        Reach::Missed => {
            let failed = delivery.sends.iter().filter(|send| send.status == SendStatus::Failed);
            let failed =
                failed.map(|send| &send.assignment.target).filter(|target| tenant.targets.contains_key(*target));
            let has_it =
                |target: &&Text| delivery.send_to(target).is_some_and(|send| send.status == SendStatus::Delivered);
            named.filter(|target| !has_it(target)).chain(failed).collect()
        }
    }
}
