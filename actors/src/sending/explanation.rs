//! What each of a tenant's routes makes of one delivery, and why.

use hookledger_routing::{Content, Facts, Finding, Rule};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::settings::Route;
use hookledger_schemas::{Position, Text, words};
use serde::Serialize;
use utoipa::ToSchema;

use super::routes::{facts, is_barred, rank};
use crate::configuration::rule_of;
use crate::{Error, Ledger, Result};

words! {
    pub enum RouteVerdict {
        Matched = "matched",
        NotMatched = "not_matched",
        NotTried = "not_tried",
        /// Its rule cannot be evaluated, which fails the delivery.
        Failed = "failed",
        /// It depends on a payload that is gone, or that the caller may not read.
        Undecided = "undecided",
    }
}

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    route: Text,
    verdict: RouteVerdict,
    /// `not_matched`: a key of `match`, `exclude`, `when` or `open`. `not_tried`: `disabled`, `stop`, `fallback` or `failure`. `failed`: the error's code.
    cause: Option<&'static str>,
    settings: Route,
}

struct Candidate {
    id: Text,
    settings: Route,
    /// None if it is not in force.
    rule: Option<Rule>,
}

impl Ledger {
    /// By the routes as they were at `as_of`, or are now. Also says whether the payload was opened.
    pub fn explain(
        &self,
        delivery: &Delivery,
        as_of: Option<Position>,
        may_read: bool,
    ) -> Result<(Vec<Explanation>, bool)> {
        let candidates = self.candidates(delivery, as_of)?;
        let screened = judge(&candidates, delivery, &facts(delivery, ""), None);
        let needs_payload = screened.iter().any(|own| own.verdict == RouteVerdict::Undecided);
        if !(needs_payload && may_read && delivery.erased.is_none()) {
            return Ok((screened, false));
        }
        match self.with_content(delivery, |facts, content| judge(&candidates, delivery, facts, Some(content))) {
            Err(Error::Unreadable(_) | Error::Erased) => Ok((screened, false)),
            judged => Ok((judged?, true)),
        }
    }

    fn candidates(&self, delivery: &Delivery, as_of: Option<Position>) -> Result<Vec<Candidate>> {
        let Some(tenant) = &delivery.tenant else { return Ok(Vec::new()) };
        let mut state = self.projections.registry().tenants.get(tenant).cloned();
        if let Some(as_of) = as_of.filter(|as_of| state.as_ref().is_none_or(|state| state.routes_version > *as_of)) {
            state = self.configuration_as_of(as_of)?.tenants.get(tenant).cloned();
        }
        let mut candidates = Vec::new();
        for (id, entry) in state.iter().flat_map(|state| state.routes.iter()) {
            let is_in_force = entry.settings.enabled && entry.withdrawn.is_none();
            let rule = is_in_force.then(|| rule_of(&entry.settings)).transpose()?;
            candidates.push(Candidate { id: id.clone(), settings: entry.settings.clone(), rule });
        }
        candidates.sort_by_key(|route| rank(&route.settings));
        Ok(candidates)
    }
}

fn judge(routes: &[Candidate], delivery: &Delivery, facts: &Facts, content: Option<&Content>) -> Vec<Explanation> {
    use RouteVerdict::*;

    let mut judged = Vec::<Explanation>::new();
    for Candidate { id, settings, rule } in routes {
        let preempts =
            |earlier: &&Explanation| earlier.settings.stop || (settings.fallback && !earlier.settings.fallback);
        let preempting = |verdict| judged.iter().filter(preempts).find(|earlier| earlier.verdict == verdict);
        let (verdict, cause) = match (rule, preempting(Matched)) {
            (None, _) => (NotTried, Some("disabled")),
            (_, Some(earlier)) => (NotTried, Some(if earlier.settings.stop { "stop" } else { "fallback" })),
            _ if judged.iter().any(|earlier| earlier.verdict == Failed) => (NotTried, Some("failure")),
            (Some(rule), _) if is_barred(rule, delivery) => (NotMatched, Some("open")),
            (Some(rule), _) => match rule.explain(facts, content) {
                Ok(Finding::Matched) if preempting(Undecided).is_none() => (Matched, None),
                Ok(Finding::Matched | Finding::NeedsContent) => (Undecided, None),
                Ok(Finding::Unmet(part)) => (NotMatched, Some(part)),
                Err(error) => (Failed, Some(error.code())),
            },
        };
        judged.push(Explanation { route: id.clone(), verdict, cause, settings: settings.clone() });
    }
    judged
}
