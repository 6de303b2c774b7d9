# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a busy gateway whose troubles are past raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_log_damaged{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_log_contradicted{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_quiet_sources{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_actors_down{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_overdue_queues{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_open_circuits{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_erasure_failing{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_paused{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_files_differ{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_queue_sources{job="hookledger", instance="a", status="reading"}', values: 3x60 }
      - { series: 'hookledger_queue_sources{job="hookledger", instance="a", status="unreachable"}', values: 0x40 1x20 }
      - { series: 'hookledger_on_duty{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_on_duty{job="hookledger", instance="b"}', values: 1x60 }
      - { series: 'hookledger_requests_total{job="hookledger", instance="a", outcome="accepted"}', values: 0+100x60 }
      - { series: 'hookledger_requests_total{job="hookledger", instance="a", outcome="unavailable"}', values: 7x60 }
      - { series: 'hookledger_quota_refusals_total{job="hookledger", instance="a"}', values: 7x60 }
      - { series: 'hookledger_append_failures_total{job="hookledger", instance="a"}', values: 7x60 }
      - { series: 'hookledger_witness_failures_total{job="hookledger", instance="a"}', values: 7x60 }
      - { series: 'hookledger_actor_restarts_total{job="hookledger", instance="a"}', values: 7x60 }
      - { series: 'hookledger_deliveries{job="hookledger", instance="a", status="failed"}', values: 60-1x60 }
      - { series: 'hookledger_deliveries{job="hookledger", instance="a", status="processed"}', values: 0+100x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="1.024"}', values: 0+995x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="4.096"}', values: 0+1000x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="+Inf"}', values: 0+1000x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []

  - name: a gateway that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1 0x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="HookledgerDown"}', value: 1 }

  - name: a gateway that is not scraped at all
    interval: 1m
    input_series:
      - { series: 'hookledger_log_head{job="hookledger", instance="a"}', values: 1x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="HookledgerDown"}', value: 1 }

  - name: the very first refusal counts, and then clears
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_requests_total{job="hookledger", instance="a", outcome="unavailable"}', values: _x10 1x30 }
      - { series: 'hookledger_quota_refusals_total{job="hookledger", instance="a"}', values: _x10 1x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="HookledgerOverQuota"}', value: 1 }
          - { labels: '{alertname="HookledgerRefusingWebhooks"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: later refusals count too
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_requests_total{job="hookledger", instance="a", outcome="unavailable"}', values: 1x20 2x20 }
      - { series: 'hookledger_quota_refusals_total{job="hookledger", instance="a"}', values: 1x20 2x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - { labels: '{alertname="HookledgerOverQuota"}', value: 1 }
          - { labels: '{alertname="HookledgerRefusingWebhooks"}', value: 1 }

  - name: one append in doubt is no outage
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_append_failures_total{job="hookledger", instance="a"}', values: 0x5 1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: each state is reported once it has lasted
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_log_damaged{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_log_contradicted{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_quiet_sources{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_actors_down{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_overdue_queues{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_open_circuits{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_erasure_failing{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_paused{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_files_differ{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_on_duty{job="hookledger", instance="a"}', values: 0x60 }
      - { series: 'hookledger_on_duty{job="hookledger", instance="b"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="HookledgerLogContradicted"}', value: 1 }
          - { labels: '{alertname="HookledgerLogDamaged"}', value: 1 }
          - { labels: '{alertname="HookledgerSourceQuiet"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="HookledgerActorDown"}', value: 1 }
          - { labels: '{alertname="HookledgerLogContradicted"}', value: 1 }
          - { labels: '{alertname="HookledgerLogDamaged"}', value: 1 }
          - { labels: '{alertname="HookledgerNobodyOnDuty"}', value: 1 }
          - { labels: '{alertname="HookledgerSourceQuiet"}', value: 1 }
          - { labels: '{alertname="HookledgerWorkOverdue"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="HookledgerActorDown"}', value: 1 }
          - { labels: '{alertname="HookledgerCircuitOpen"}', value: 1 }
          - { labels: '{alertname="HookledgerErasureFailing"}', value: 1 }
          - { labels: '{alertname="HookledgerFilesDiffer"}', value: 1 }
          - { labels: '{alertname="HookledgerLogContradicted"}', value: 1 }
          - { labels: '{alertname="HookledgerLogDamaged"}', value: 1 }
          - { labels: '{alertname="HookledgerNobodyOnDuty"}', value: 1 }
          - { labels: '{alertname="HookledgerPaused"}', value: 1 }
          - { labels: '{alertname="HookledgerSourceQuiet"}', value: 1 }
          - { labels: '{alertname="HookledgerWorkOverdue"}', value: 1 }

  - name: brokers that are not read
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_queue_sources{job="hookledger", instance="a", status="unreachable"}', values: 1x60 }
      - { series: 'hookledger_queue_sources{job="hookledger", instance="a", status="paused"}', values: 1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="HookledgerQueueUnread"}', value: 2 }

  - name: failures that go on
    interval: 1m
    input_series:
      - { series: 'up{job="hookledger", instance="a"}', values: 1x60 }
      - { series: 'hookledger_append_failures_total{job="hookledger", instance="a"}', values: 0+9x60 }
      - { series: 'hookledger_witness_failures_total{job="hookledger", instance="a"}', values: 0+1x60 }
      - { series: 'hookledger_actor_restarts_total{job="hookledger", instance="a"}', values: 0+1x60 }
      - { series: 'hookledger_deliveries{job="hookledger", instance="a", status="failed"}', values: 0+1x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="1.024"}', values: 0+900x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="4.096"}', values: 0+1000x60 }
      - { series: 'hookledger_request_duration_seconds_bucket{job="hookledger", instance="a", le="+Inf"}', values: 0+1000x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="HookledgerDeliveriesFailed"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="HookledgerActorRestarting"}', value: 1 }
          - { labels: '{alertname="HookledgerAnswersSlow"}', value: 1 }
          - { labels: '{alertname="HookledgerAppendsFailing"}', value: 1 }
          - { labels: '{alertname="HookledgerDeliveriesFailed"}', value: 1 }
          - { labels: '{alertname="HookledgerWitnessFailing"}', value: 1 }
