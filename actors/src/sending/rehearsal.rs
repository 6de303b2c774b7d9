//! Trying a route against stored deliveries before it is saved.

use std::ops::RangeInclusive;

use hookledger_projections::Order;
use hookledger_routing::{EvalError, Rule, Template};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::registry::TenantState;
use hookledger_schemas::settings::{Invalid, Route};
use hookledger_schemas::{DeliveryId, Position, Text};
use serde::Serialize;
use utoipa::ToSchema;

use super::routes::{PAYLOAD_UNREADABLE, facts, screen, with_content};
use crate::configuration::rule_of;
use crate::search::Query;
use crate::{Error, Ledger, Result};

/// This much of each body is shown.
const PREVIEW_BYTES: usize = 64 << 10;
/// A page ends once it shows this much.
const PAGE_PREVIEW_BYTES: usize = 4 << 20;

pub struct Rehearsal {
    pub items: Vec<Rehearsed>,
    pub stopped_at: Option<Position>,
}

#[derive(Serialize, ToSchema)]
pub struct Rehearsed {
    delivery: DeliveryId,
    event_type: Option<Text>,
    matched: bool,
    /// Why the rule or a template would fail the delivery.
    error: Option<&'static str>,
    sends: Vec<Preview>,
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    target: Text,
    /// The start of the body, as text.
    body: String,
    body_size: usize,
}

impl Ledger {
    pub fn rehearse(
        &self,
        tenant: &TenantState,
        route: Route,
        query: &Query,
        range: RangeInclusive<Position>,
        limit: usize,
    ) -> Result<Rehearsal> {
        let mut templates = Vec::new();
        for target in &route.targets.0 {
            let text = route.template.as_ref().or_else(|| tenant.targets.get(target)?.settings.template.as_ref());
            let template = text
                .map(|text| Template::compile(text))
                .transpose()
                .map_err(|error| Invalid::new("template", error))?;
            templates.push((target.clone(), template));
        }
        let rule = rule_of(&route)?;
        let page = self.page(query, range, Order::NewestFirst, limit)?;
        let mut rehearsal = Rehearsal { items: Vec::new(), stopped_at: page.stopped_at };
        let mut shown_bytes = 0;
        for delivery in page.deliveries {
            if shown_bytes >= PAGE_PREVIEW_BYTES {
                rehearsal.stopped_at = rehearsal.items.last().map(|last| last.delivery.position());
                break;
            }
            let (event_type, screened) = (delivery.event_type.clone(), screen(&rule, &delivery, &facts(&delivery, "")));
            let mut item =
                Rehearsed { delivery: delivery.id, event_type, matched: false, error: None, sends: Vec::new() };
            if screened != Some(false) {
                if !query.reads_payloads() {
                    query.count_read();
                }
                item.error = match self.preview(&rule, &templates, &delivery, &mut item) {
                    Err(Error::Unreadable(_) | Error::Erased) => Some(PAYLOAD_UNREADABLE),
                    previewed => previewed?.err().map(|error| error.code()),
                };
            }
            shown_bytes += item.sends.iter().map(|send| send.body.len()).sum::<usize>();
            rehearsal.items.push(item);
        }
        Ok(rehearsal)
    }

    fn preview(
        &self,
        rule: &Rule,
        templates: &[(Text, Option<Template>)],
        delivery: &Delivery,
        item: &mut Rehearsed,
    ) -> Result<std::result::Result<(), EvalError>> {
        let (envelope, stored) = (self.envelope(delivery.into())?, self.body(delivery.into())?);
        Ok(with_content(delivery, &envelope, &stored, |facts, content| {
            item.matched = rule.matches(facts, content)?;
            for (target, template) in templates.iter().filter(|_| item.matched) {
                let rendered = template.as_ref().map(|template| template.render(facts, content)).transpose()?;
                let bytes = rendered.as_ref().unwrap_or(&stored);
                let body = String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW_BYTES)]).into_owned();
                item.sends.push(Preview { target: target.clone(), body, body_size: bytes.len() });
            }
            Ok(())
        }))
    }
}
