# Tests of the chart's alerts. Run them with `promtool test rules`.
rule_files: [../../charts/penstock/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Stalled", status="True", reason="TableNotFound"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockStalled, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop/orders, reason: TableNotFound}
            exp_annotations:
              summary: "Pipeline shop/orders has stalled with TableNotFound, and replicates nothing until the cause is fixed."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix. Meanwhile a PostgreSQL source retains WAL, and a MySQL source can purge binlog that the pipeline needs."
              runbook: concepts/failures.md#a-pipeline-stalls
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Reconciling", status="True", reason="TargetUnavailable"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockNotRunning, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockNotRunning
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop/orders}
            exp_annotations:
              summary: "Pipeline shop/orders has been starting or retrying for 15 minutes."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see what the pipeline is waiting for."
              runbook: concepts/failures.md#a-database-is-down
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="SlotHealthy", status="False", reason="AtRisk"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockSlotAtRisk, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSlotAtRisk
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop/orders, reason: AtRisk}
            exp_annotations:
              summary: "Pipeline shop/orders is nearing its source's limit on retained WAL or binlog."
              remedy: "The SlotHealthy condition names the cause. If that is an open transaction, end it. If the pipeline is suspended or stalled, resume or fix it."
              runbook: guides/monitoring.md#slot-health
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="SlotHealthy", status="False", reason="Critical"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockSlotCritical, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSlotCritical
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop/orders, reason: Critical}
            exp_annotations:
              summary: "The source of Pipeline shop/orders is about to remove WAL or binlog that the pipeline still needs."
              remedy: "Raise max_slot_wal_keep_size (PostgreSQL) or binlog_expire_logs_seconds (MySQL) on the source now. Then fix the cause that the SlotHealthy condition names."
              runbook: guides/monitoring.md#slot-health
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="SlotHealthy", status="False", reason="Lost"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockSlotLost, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSlotLost
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop/orders, reason: Lost}
            exp_annotations:
              summary: "The source of Pipeline shop/orders no longer has the WAL or binlog that the pipeline needs."
              remedy: "Request a resync: give the Pipeline's penstock.dev/resync annotation a new value."
              runbook: concepts/resyncs.md#lost-position
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="CaughtUp", status="False", reason="Lagging"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockLagging, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop/orders, reason: Lagging}
            exp_annotations:
              summary: "The target of Pipeline shop/orders is more than health.maxLag behind the source."
              remedy: "Check the target for lock waits, slow storage or tables with many indexes."
              runbook: guides/monitoring.md#lag
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="WorkersHealthy", status="False", reason="WorkerOutOfMemory"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockWorkerFailing, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockWorkerFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop/orders, reason: WorkerOutOfMemory}
            exp_annotations:
              summary: "A worker Pod of Pipeline shop/orders is failing with WorkerOutOfMemory."
              remedy: "Run `kubectl describe pipeline NAME -n NAMESPACE`. The message of the WorkersHealthy condition has the cause and the fix."
              runbook: concepts/failures.md#a-worker-cannot-run
  - interval: 1m
    input_series:
      - series: 'penstock_operator_incomplete_cleanups_total'
        values: 0x29 1x10
    alert_rule_test:
      - {alertname: PenstockSlotAbandoned, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSlotAbandoned
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A deleted Pipeline was not cleaned up. On a PostgreSQL source, its replication slot may still be retaining WAL."
              remedy: "The CleanupIncomplete Event and the operator's log name the Pipeline and what it left. Run `penstock cleanup -f FILE` with that Pipeline's manifest."
              runbook: concepts/failures.md#deletion-cannot-clean-up
  - interval: 1m
    input_series:
      - series: 'penstock_operator_leader'
        values: 0x40
    alert_rule_test:
      - {alertname: PenstockOperatorDown, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockOperatorDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No replica of the Penstock operator is the leader, so Pipeline status and the other alerts are out of date."
              remedy: "Check the operator's Pods and their logs. Workers keep replicating in the meantime."
              runbook: concepts/failures.md#the-operator-or-the-api-server-is-down
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Synced", status="False", reason="TableSuspended"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockTableStopped, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockTableStopped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop/orders, reason: TableSuspended}
            exp_annotations:
              summary: "A table of Pipeline shop/orders has not been replicated for 15 minutes, while the other tables go on."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see the table, the cause and the fix."
              runbook: concepts/failures.md#a-table-is-suspended-or-waiting
  # A healthy pipeline raises no alert, even when it is suspended.
  - interval: 1m
    input_series:
      - {series: penstock_operator_leader, values: 1x40}
      - {series: penstock_operator_incomplete_cleanups_total, values: 0x40}
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Stalled", status="False", reason="Suspended"}'
        values: 1x40
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Reconciling", status="False", reason="Suspended"}'
        values: 1x40
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="CaughtUp", status="False", reason="Suspended"}'
        values: 1x40
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="SlotHealthy", status="True", reason="Healthy"}'
        values: 1x40
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="WorkersHealthy", status="True", reason="WorkersHealthy"}'
        values: 1x40
    promql_expr_test:
      - {expr: ALERTS, eval_time: 35m, exp_samples: []}
  - interval: 1m
    input_series:
      - series: 'penstock_feed_condition{feed="shop/chat", type="Ready", status="False", reason="InvalidShape"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockFeedNotServing, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockFeedNotServing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, feed: shop/chat, reason: InvalidShape}
            exp_annotations:
              summary: "Feed shop/chat is not serving all of its shapes, because of InvalidShape."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix."
              runbook: guides/feed.md#if-a-feed-has-a-problem
  - interval: 1m
    input_series:
      - series: 'penstock_feed_condition{feed="shop/chat", type="CaughtUp", status="False", reason="Lagging"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockFeedLagging, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockFeedLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, feed: shop/chat}
            exp_annotations:
              summary: "The clients of Feed shop/chat get changes late."
              remedy: "Check that the Pipeline which keeps the change log is running and caught up."
              runbook: guides/feed.md#if-a-feed-has-a-problem
  - interval: 1m
    input_series:
      - series: 'penstock_feed_refusals_total{feed="shop/chat", error="overloaded"}'
        values: 0+5x40
    alert_rule_test:
      - {alertname: PenstockFeedOverloaded, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockFeedOverloaded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, feed: shop/chat}
            exp_annotations:
              summary: "Feed shop/chat is turning clients away, because it has no room for them."
              remedy: "Raise the Feed's replicas or its memory limit, and add any index that its status warns of."
              runbook: guides/feed.md#if-a-feed-has-a-problem
  - interval: 1m
    input_series:
      - series: 'penstock_sink_condition{sink="shop/orders", type="Ready", status="False", reason="ReceiverRefused"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockSinkNotDelivering, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSinkNotDelivering
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, sink: shop/orders}
            exp_annotations:
              summary: "Sink shop/orders has been stalled or retrying for 10 minutes."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause, the fix, and the time until undelivered changes expire."
              runbook: guides/webhook.md#if-a-sink-has-a-problem
  - interval: 1m
    input_series:
      - series: 'penstock_sink_condition{sink="shop/orders", type="LogRetained", status="False", reason="AtRisk"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockSinkChangesExpiring, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockSinkChangesExpiring
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, sink: shop/orders, reason: AtRisk}
            exp_annotations:
              summary: "Sink shop/orders has undelivered changes that are about to expire from its log, or have been lost."
              remedy: "Get the receiver going, or raise the retention in the Pipeline now. If the reason is ChangesMissed, give the Sink's resync a new value."
              runbook: guides/webhook.md#if-a-sink-has-a-problem
  - interval: 1m
    input_series:
      - series: 'penstock_backfill_condition{backfill="shop/cents", type="Ready", status="False", reason="RowFailed"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockBackfillStopped, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockBackfillStopped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, backfill: shop/cents}
            exp_annotations:
              summary: "Backfill shop/cents has been stalled or retrying for 15 minutes."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix. The rows that it has changed stay changed, and it goes on from there."
              runbook: guides/backfill.md#if-a-backfill-stops
  - interval: 1m
    input_series:
      - series: 'penstock_backfill_condition{backfill="shop/cents", type="Ready", status="True", reason="WaitingForLock"}'
        values: 1x70
    alert_rule_test:
      - {alertname: PenstockBackfillPaused, eval_time: 35m, exp_alerts: []}
      - alertname: PenstockBackfillPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, backfill: shop/cents}
            exp_annotations:
              summary: "Backfill shop/cents has been waiting for a lock or a replica for an hour."
              remedy: "Run `penstock status NAME -n NAMESPACE` to see what it waits for."
              runbook: guides/backfill.md#if-a-backfill-stops
  - interval: 1m
    input_series:
      - series: 'penstock_pipeline_condition{pipeline="shop/orders", type="Reconciling", status="True", reason="WorkerUnavailable"}'
        values: 1x40
    alert_rule_test:
      - {alertname: PenstockNoWorker, eval_time: 0m, exp_alerts: []}
      - alertname: PenstockNoWorker
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop/orders}
            exp_annotations:
              summary: "Pipeline shop/orders has had no worker for 15 minutes. Its source retains WAL or may purge binlog, and no slot alert can fire."
              remedy: "Check the worker's Pods and their logs. Until a worker runs, watch the source's disk yourself."
              runbook: concepts/failures.md#a-worker-cannot-run
