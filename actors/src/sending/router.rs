//! The lane that routes a tenant's deliveries, in the order that they came.

use std::sync::Arc;
use std::time::Duration;

use hookledger_schemas::Position;
use hookledger_schemas::command::{Command, Plan};
use hookledger_schemas::queue::Slot;
use hookledger_schemas::registry::TenantState;
use tokio::time::Instant;

use super::dispatch::Lane;
use super::routes::RouteBook;
use super::tenant::IDLE_TIME;
use crate::journal::Urgency;
use crate::trace::Span;
use crate::{Gateway, Result};

pub(super) const TENANT_DELETED: &str = "tenant_deleted";
const BATCH: usize = 1024;
/// After this long a tenant gives its turn up, however costly its routes are.
const TURN: Duration = Duration::from_millis(20);

struct Routing {
    tenant: Arc<TenantState>,
    book: RouteBook,
}

pub(super) async fn run(gateway: &Arc<Gateway>, lane: &Arc<Lane>) -> Result<()> {
    let mut bell = lane.bell.subscribe();
    let (dispatch, mut cursor, mut routing) = (&gateway.dispatch, Slot::default(), None::<Arc<Routing>>);
    while !dispatch.stopping.is_cancelled() {
        bell.mark_unchanged();
        // Read before the routes, so that a delivery never meets routes older than itself.
        let waiting = gateway.ledger.projections.queued(&lane.queue, cursor, BATCH)?;
        let tenant = gateway.registry().tenants.get(&lane.queue.tenant).cloned();
        let is_held = tenant.as_ref().is_some_and(|tenant| tenant.entry.withdrawn.is_some());
        if waiting.is_empty() || is_held {
            tokio::select! {
                biased;
                _ = bell.changed() => {}
                () = dispatch.stopping.cancelled() => {}
                () = tokio::time::sleep(IDLE_TIME) => if dispatch.retire(gateway, lane) { break },
            }
            continue;
        }

        let has_routes = tenant.as_ref().is_some_and(|tenant| !tenant.routes.is_empty());
        let available = waiting.len();
        let mut work = move |gateway: &Gateway| {
            routing = refreshed(routing.take(), tenant.clone())?;
            Ok((plan(gateway, routing.as_deref(), &waiting)?, routing.take()))
        };
        let ((commands, last), kept) = if has_routes {
            let _turn = dispatch.routing_turns.acquire().await;
            gateway.blocking(work).await?
        } else {
            work(gateway)?
        };
        let is_behind = commands.len() < available || available == BATCH;
        // Sending waits for this record.
        let has_sends = commands.iter().any(
            |command| matches!(command, Command::Route { plan: Plan::Send { targets, .. }, .. } if !targets.is_empty()),
        );
        gateway
            .journal
            .insist(commands, if is_behind || has_sends { Urgency::Now } else { Urgency::WithNextBatch })
            .await;
        (cursor, routing) = (last.successor(), kept);
    }
    Ok(())
}

fn refreshed(routing: Option<Arc<Routing>>, tenant: Option<Arc<TenantState>>) -> Result<Option<Arc<Routing>>> {
    let Some(tenant) = tenant else { return Ok(None) };
    match routing {
        Some(routing) if Arc::ptr_eq(&routing.tenant, &tenant) => Ok(Some(routing)),
        _ => Ok(Some(Arc::new(Routing { book: RouteBook::compile(&tenant)?, tenant }))),
    }
}

/// Plans as many as one turn allows, and gives the last slot dealt with.
fn plan(gateway: &Gateway, routing: Option<&Routing>, waiting: &[(Slot, Position)]) -> Result<(Vec<Command>, Slot)> {
    let (began, mut commands, mut last) = (Instant::now(), Vec::with_capacity(waiting.len()), Slot::default());
    for &(slot, position) in waiting {
        last = slot;
        let Some(delivery) = gateway.ledger.projections.delivery(position)? else { continue };
        let Some(unrouted) = &delivery.unrouted else { continue };
        let mut span = Span::internal("process", delivery.traceparent.as_deref());
        span.set("hookledger.delivery", delivery.id);
        let plan = match routing {
            Some(Routing { tenant, book }) => book.plan(&gateway.ledger, tenant, &delivery, unrouted)?,
            None => Plan::Fail { reason: TENANT_DELETED.into(), route: None },
        };
        commands.push(Command::Route { delivery: delivery.id, since: unrouted.since, plan });
        if began.elapsed() > TURN {
            break;
        }
    }
    Ok((commands, last))
}
