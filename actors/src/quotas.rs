//! The quotas that depend on the moment rather than on the log: a tenant's rate and its open streams.

use std::sync::Arc;

use foldhash::HashMap;
use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, QuotaExceeded};
use hookledger_schemas::flood::Pace;
use hookledger_schemas::limits::TENANT_BURST;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::settings::Quota;
use hookledger_schemas::{Rate, Span, Text, Time};
use parking_lot::Mutex;

use crate::{Gateway, Result, clock};

/// How often one tenant's being over one quota is put on record.
const REPORTS: Rate = Rate::new(1, Span::minutes(1));

#[derive(Default)]
pub(crate) struct QuotaKeeper(Mutex<HashMap<Text, Usage>>);

#[derive(Default)]
struct Usage {
    pace: Pace,
    /// Each open stream holds a clone.
    streams: Arc<()>,
    reports: [Pace; Quota::ALL.len()],
}

/// Counts against a tenant's quota of streams until it is dropped.
pub struct StreamPermit(#[expect(dead_code, reason = "held for its count")] Arc<()>);

impl Gateway {
    pub(crate) fn take_from_rate(
        &self,
        registry: &Registry,
        tenant: &Text,
        now: Time,
    ) -> std::result::Result<(), Declined> {
        let Some(rate) = registry.quotas(tenant).rate else { return Ok(()) };
        let taken = self.quotas.0.lock().entry(tenant.clone()).or_default().pace.take(rate, TENANT_BURST, now);
        taken.map_err(|_| Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Rate })
    }

    pub fn open_stream(&self, tenant: &Text) -> Result<StreamPermit> {
        let streams = self.quotas.0.lock().entry(tenant.clone()).or_default().streams.clone();
        let with_this_one = Arc::strong_count(&streams) - 1;
        if self.registry().quotas(tenant).streams.is_some_and(|most| with_this_one > most as usize) {
            return Err(self.noting_quota(Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Streams }.into()));
        }
        Ok(StreamPermit(streams))
    }

    /// Passes an error through, and puts it on record if it is a tenant's being over a quota.
    pub(crate) fn noting_quota(&self, error: crate::Error) -> crate::Error {
        if let crate::Error::Declined(Declined::OverQuota { tenant, quota }) = &error {
            self.metrics.over_quota(*quota);
            let mut usage = self.quotas.0.lock();
            if usage.entry(tenant.clone()).or_default().reports[*quota as usize]
                .take(REPORTS, Span(0), clock::now())
                .is_ok()
            {
                tracing::warn!(tenant = tenant.as_str(), quota = quota.word(), "a tenant is over its quota");
                self.journal.mention(Some(tenant.clone()), Data::QuotaExceeded(QuotaExceeded { quota: *quota }));
            }
        }
        error
    }
}
