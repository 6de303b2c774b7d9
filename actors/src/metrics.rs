//! Prometheus metrics. Every label's values come from a fixed list in the code, never from a request or a tenant.

use std::time::Duration;

use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::Status;
use hookledger_schemas::settings::Quota;
use hookledger_store::AppendError;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::Gateway;
use crate::queues::QueueStatus;
use crate::supervisor::ActorState;

type Labelled<M, const N: usize = 1> = Family<[(&'static str, &'static str); N], M>;

pub struct Metrics {
    registry: Registry,
    requests: Labelled<Counter, 2>,
    request_seconds: Histogram,
    rejections: Labelled<Counter>,
    quota_refusals: Labelled<Counter>,
    append_seconds: Histogram,
    append_events: Histogram,
    pub(crate) append_failures: Counter,
    append_conflicts: Counter,
    pub(crate) redeliveries: Counter,
    pub(crate) payloads_destroyed: Counter,
    pub(crate) erasure_failing: Gauge,
    clock_jumps: Gauge,
    paused: Gauge,
    on_duty: Gauge,
    pub(crate) nodes: Gauge,
    pub(crate) files_differ: Gauge,
    tries: Labelled<Counter>,
    try_seconds: Histogram,
    restarts: Family<[(&'static str, String); 1], Counter>,
    deliveries: Labelled<Gauge>,
    head: Gauge,
    unsaved_events: Gauge,
    open_circuits: Gauge,
    actors_down: Gauge,
    queue_sources: Labelled<Gauge>,
    pub(crate) overdue_queues: Gauge,
    pub(crate) overdue_seconds: Gauge,
    pub(crate) quiet_sources: Gauge,
    pub log_damaged: Gauge,
    pub(crate) log_contradicted: Gauge,
    pub(crate) checkpoint_size: Gauge,
    pub(crate) witnessed_size: Gauge,
    pub(crate) witness_failures: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }

        let seconds = || Histogram::new(exponential_buckets(0.000_25, 2.0, 18));
        let sizes = Histogram::new(exponential_buckets(1.0, 2.0, 13));
        let mut registry = Registry::with_prefix("hookledger");
        let all = &mut registry;
        Self {
            requests: add(all, "requests", "Webhook requests, by provider and outcome", Family::default()),
            request_seconds: add(all, "request_duration_seconds", "From a webhook's head to its answer", seconds()),
            rejections: add(all, "rejections", "Refused requests, by reason", Family::default()),
            quota_refusals: add(all, "quota_refusals", "Requests refused for a tenant's quota", Family::default()),
            append_seconds: add(all, "append_duration_seconds", "Writing and syncing one batch", seconds()),
            append_events: add(all, "append_events", "Events in one batch", sizes),
            append_failures: add(all, "append_failures", "Batches that failed or were in doubt", Counter::default()),
            redeliveries: add(all, "redeliveries", "Missed webhooks that GitHub was asked for", Counter::default()),
            append_conflicts: add(
                all,
                "append_conflicts",
                "Batches that another node got ahead of",
                Counter::default(),
            ),
            payloads_destroyed: add(
                all,
                "payloads_destroyed",
                "Erased payloads that this node removed",
                Counter::default(),
            ),
            erasure_failing: add(all, "erasure_failing", "1 while what is due cannot be erased", Gauge::default()),
            clock_jumps: add(all, "clock_jumps", "Jumps of the clock that retention does not count", Gauge::default()),
            paused: add(all, "paused", "1 while a restored ledger waits to be resumed", Gauge::default()),
            on_duty: add(all, "on_duty", "1 on the node that sends and erases", Gauge::default()),
            nodes: add(all, "nodes", "The live nodes that this one sees, itself included", Gauge::default()),
            files_differ: add(all, "files_differ", "1 while a live node has another configuration", Gauge::default()),
            tries: add(all, "tries", "Tries of targets, by `delivered` or failure category", Family::default()),
            try_seconds: add(all, "try_duration_seconds", "One try of a target", seconds()),
            restarts: add(
                all,
                "actor_restarts",
                "Restarts by the supervisor; all tenants count as one",
                Family::default(),
            ),
            deliveries: add(all, "deliveries", "Deliveries in the ledger, by status", Family::default()),
            head: add(all, "log_head", "The position of the last event", Gauge::default()),
            unsaved_events: add(
                all,
                "unsaved_events",
                "Events that a crash would have to fold again",
                Gauge::default(),
            ),
            open_circuits: add(
                all,
                "open_circuits",
                "Targets whose deliveries wait behind a circuit",
                Gauge::default(),
            ),
            actors_down: add(all, "actors_down", "Actors past their restart budget", Gauge::default()),
            queue_sources: add(all, "queue_sources", "Sources that read a broker, by health", Family::default()),
            overdue_queues: add(all, "overdue_queues", "Targets and tenants whose work is overdue", Gauge::default()),
            overdue_seconds: add(all, "overdue_seconds", "How long the oldest due work has waited", Gauge::default()),
            quiet_sources: add(all, "quiet_sources", "Sources silent for longer than expect_every", Gauge::default()),
            log_damaged: add(all, "log_damaged", "1 once the check of older events has found damage", Gauge::default()),
            log_contradicted: add(all, "log_contradicted", "1 if the log was cut or rewritten", Gauge::default()),
            checkpoint_size: add(all, "checkpoint_size", "Events under the last stored checkpoint", Gauge::default()),
            witnessed_size: add(all, "witnessed_size", "Events under the witness's last checkpoint", Gauge::default()),
            witness_failures: add(all, "witness_failures", "Tries of the witness that failed", Counter::default()),
            registry,
        }
    }

    pub fn answered(&self, provider: &'static str, outcome: &'static str, took: Duration) {
        self.requests.get_or_create(&[("provider", provider), ("outcome", outcome)]).inc();
        self.request_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn rejected(&self, reason: &'static str) {
        self.rejections.get_or_create(&[("reason", reason)]).inc();
    }

    pub(crate) fn over_quota(&self, quota: Quota) {
        self.quota_refusals.get_or_create(&[("quota", quota.word())]).inc();
    }

    pub(crate) fn appended(&self, events: usize, took: Duration, outcome: &Result<(), AppendError>) {
        match outcome {
            Ok(()) if events == 0 => {}
            Ok(()) => {
                self.append_seconds.observe(took.as_secs_f64());
                self.append_events.observe(events as f64);
            }
            Err(AppendError::Conflict) => drop(self.append_conflicts.inc()),
            Err(_) => drop(self.append_failures.inc()),
        }
    }

    pub(crate) fn tried(&self, result: &'static str, took: Duration) {
        self.tries.get_or_create(&[("result", result)]).inc();
        self.try_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn restarted(&self, actor: &str) {
        self.restarts.get_or_create(&[("actor", actor.to_owned())]).inc();
    }
}

impl Gateway {
    pub fn metrics_text(&self) -> String {
        let (metrics, projections) = (&self.metrics, &self.ledger.projections);
        let (head, counts) = projections.counts(WHOLE_LEDGER);
        for status in Status::ALL {
            metrics.deliveries.get_or_create(&[("status", status.word())]).set(counts.with_status(*status) as i64);
        }
        let registry = self.registry();
        metrics.clock_jumps.set(registry.keeping.jumps.len() as i64);
        metrics.paused.set(registry.is_expiry_paused().into());
        metrics.on_duty.set(self.cluster.is_sure_of_duty().into());
        for status in QueueStatus::ALL {
            metrics.queue_sources.get_or_create(&[("status", status.word())]).set(self.queues.count(*status) as i64);
        }
        metrics.head.set(head as i64);
        metrics.unsaved_events.set(projections.unsaved_events() as i64);
        metrics.open_circuits.set(self.dispatch.open_circuits() as i64);
        metrics.actors_down.set(self.actors().iter().filter(|actor| actor.state == ActorState::Down).count() as i64);
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &metrics.registry)
            .expect("a string takes any write");
        text
    }
}
