# Prometheus alert rules. They expect the scrape job `hookledger`; give each further ledger a job of its own.
#
# A labelled counter appears with its first event, which `increase` cannot see. `unless … offset` catches that one.
groups:
  - name: hookledger
    rules:
      - alert: HookledgerDown
        expr: up{job="hookledger"} == 0 or absent(up{job="hookledger"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A gateway cannot be scraped, so webhooks may be going unanswered.

      - alert: HookledgerRefusingWebhooks
        expr: >
          increase(hookledger_requests_total{outcome="unavailable"}[5m]) > 0
          or hookledger_requests_total{outcome="unavailable"} unless hookledger_requests_total{outcome="unavailable"} offset 5m
        labels: { severity: critical }
        annotations:
          summary: Webhooks are getting a 503. Senders that do not retry have lost them.

      - alert: HookledgerAppendsFailing
        expr: increase(hookledger_append_failures_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The log does not take appends. Check the disk or the database.

      - alert: HookledgerLogDamaged
        expr: hookledger_log_damaged > 0
        labels: { severity: critical }
        annotations:
          summary: Older events are damaged. The log line names the file to restore.

      - alert: HookledgerLogContradicted
        expr: hookledger_log_contradicted > 0
        labels: { severity: critical }
        annotations:
          summary: The log contradicts a signed checkpoint, so it has been cut or rewritten.

      - alert: HookledgerNobodyOnDuty
        expr: max by (job) (hookledger_on_duty) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No node holds the lease, so nothing is sent or erased.

      - alert: HookledgerWorkOverdue
        expr: hookledger_overdue_queues > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Deliveries that are due are not being sent. WorkFellOverdue events say whose.

      - alert: HookledgerActorDown
        expr: hookledger_actors_down > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: An actor is past its restart budget. `hookledger status` gives the cause.

      - alert: HookledgerAnswersSlow
        expr: histogram_quantile(0.99, rate(hookledger_request_duration_seconds_bucket[5m])) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of webhooks wait more than 2 seconds, and some senders give up after 3.

      - alert: HookledgerOverQuota
        expr: >
          increase(hookledger_quota_refusals_total[5m]) > 0
          or hookledger_quota_refusals_total unless hookledger_quota_refusals_total offset 5m
        labels: { severity: warning }
        annotations:
          summary: Webhooks are being refused for a tenant's quota.

      - alert: HookledgerDeliveriesFailed
        expr: delta(hookledger_deliveries{status="failed"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Deliveries have run out of tries. `hookledger deliveries --status failed` lists them.

      - alert: HookledgerCircuitOpen
        expr: hookledger_open_circuits > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A target keeps failing and its deliveries wait. `hookledger status` names it.

      - alert: HookledgerSourceQuiet
        expr: hookledger_quiet_sources > 0
        labels: { severity: warning }
        annotations:
          summary: A source has been silent for longer than its expect_every.

      - alert: HookledgerActorRestarting
        expr: increase(hookledger_actor_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: An actor keeps crashing. ActorRestarted events give the cause.

      - alert: HookledgerErasureFailing
        expr: hookledger_erasure_failing > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Payloads that are due for erasure are still stored.

      - alert: HookledgerWitnessFailing
        expr: increase(hookledger_witness_failures_total[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Checkpoints are not reaching the witness.

      - alert: HookledgerPaused
        expr: hookledger_paused > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A restored ledger sends and erases nothing until it is resumed.

      - alert: HookledgerFilesDiffer
        expr: hookledger_files_differ > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Nodes have different configuration files. GET /v1/nodes says which.

      - alert: HookledgerQueueUnread
        expr: >
          hookledger_queue_sources{status="unreachable"} > 0 or hookledger_queue_sources{status="paused"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A broker's messages are not being read. `hookledger status` names the source and the cause.
