groups:
  - name: penstock
    rules:
      - alert: PenstockStalled
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has stalled with {{ $labels.reason }}, and replicates nothing until the cause is fixed."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix. Meanwhile a PostgreSQL source retains WAL, and a MySQL source can purge binlog that the pipeline needs."
          runbook: concepts/failures.md#a-pipeline-stalls
      - alert: PenstockNotRunning
        expr: max by (pipeline) (penstock_pipeline_condition{type="Reconciling", status="True", reason!="SlotCritical"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has been starting or retrying for 15 minutes."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see what the pipeline is waiting for."
          runbook: concepts/failures.md#a-database-is-down
      - alert: PenstockNoWorker
        expr: max by (pipeline) (penstock_pipeline_condition{type="Reconciling", status="True", reason=~"WorkerUnavailable|WorkerUnschedulable"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has had no worker for 15 minutes. Its source retains WAL or may purge binlog, and no slot alert can fire."
          remedy: "Check the worker's Pods and their logs. Until a worker runs, watch the source's disk yourself."
          runbook: concepts/failures.md#a-worker-cannot-run
      - alert: PenstockTableStopped
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="Synced", status="False", reason=~"TableSuspended|TableWaiting"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A table of Pipeline {{ $labels.pipeline }} has not been replicated for 15 minutes, while the other tables go on."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see the table, the cause and the fix."
          runbook: concepts/failures.md#a-table-is-suspended-or-waiting
      - alert: PenstockSlotAtRisk
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason="AtRisk"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} is nearing its source's limit on retained WAL or binlog."
          remedy: "The SlotHealthy condition names the cause. If that is an open transaction, end it. If the pipeline is suspended or stalled, resume or fix it."
          runbook: guides/monitoring.md#slot-health
      - alert: PenstockSlotCritical
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason="Critical"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The source of Pipeline {{ $labels.pipeline }} is about to remove WAL or binlog that the pipeline still needs."
          remedy: "Raise max_slot_wal_keep_size (PostgreSQL) or binlog_expire_logs_seconds (MySQL) on the source now. Then fix the cause that the SlotHealthy condition names."
          runbook: guides/monitoring.md#slot-health
      - alert: PenstockSlotLost
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason=~"Lost|Missing"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source of Pipeline {{ $labels.pipeline }} no longer has the WAL or binlog that the pipeline needs."
          remedy: "Request a resync: give the Pipeline's penstock.dev/resync annotation a new value."
          runbook: concepts/resyncs.md#lost-position
      - alert: PenstockLagging
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="CaughtUp", status="False", reason="Lagging"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The target of Pipeline {{ $labels.pipeline }} is more than health.maxLag behind the source."
          remedy: "Check the target for lock waits, slow storage or tables with many indexes."
          runbook: guides/monitoring.md#lag
      - alert: PenstockWorkerFailing
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="WorkersHealthy", status="False"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A worker Pod of Pipeline {{ $labels.pipeline }} is failing with {{ $labels.reason }}."
          remedy: "Run `kubectl describe pipeline NAME -n NAMESPACE`. The message of the WorkersHealthy condition has the cause and the fix."
          runbook: concepts/failures.md#a-worker-cannot-run
      - alert: PenstockSlotAbandoned
        expr: sum(increase(penstock_operator_incomplete_cleanups_total[1h])) > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: "A deleted Pipeline was not cleaned up. On a PostgreSQL source, its replication slot may still be retaining WAL."
          remedy: "The CleanupIncomplete Event and the operator's log name the Pipeline and what it left. Run `penstock cleanup -f FILE` with that Pipeline's manifest."
          runbook: concepts/failures.md#deletion-cannot-clean-up
      - alert: PenstockOperatorDown
        expr: absent(penstock_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No replica of the Penstock operator is the leader, so Pipeline status and the other alerts are out of date."
          remedy: "Check the operator's Pods and their logs. Workers keep replicating in the meantime."
          runbook: concepts/failures.md#the-operator-or-the-api-server-is-down
      - alert: PenstockFeedNotServing
        expr: max by (feed, reason) (penstock_feed_condition{type="Ready", status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Feed {{ $labels.feed }} is not serving all of its shapes, because of {{ $labels.reason }}."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix."
          runbook: guides/feed.md#if-a-feed-has-a-problem
      - alert: PenstockFeedLagging
        expr: max by (feed) (penstock_feed_condition{type="CaughtUp", status="False"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clients of Feed {{ $labels.feed }} get changes late."
          remedy: "Check that the Pipeline which keeps the change log is running and caught up."
          runbook: guides/feed.md#if-a-feed-has-a-problem
      - alert: PenstockFeedOverloaded
        expr: sum by (feed) (rate(penstock_feed_refusals_total{error="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Feed {{ $labels.feed }} is turning clients away, because it has no room for them."
          remedy: "Raise the Feed's replicas or its memory limit, and add any index that its status warns of."
          runbook: guides/feed.md#if-a-feed-has-a-problem
      - alert: PenstockSinkNotDelivering
        expr: max by (sink) (penstock_sink_condition{type="Ready", status="False"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} has been stalled or retrying for 10 minutes."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause, the fix, and the time until undelivered changes expire."
          runbook: guides/webhook.md#if-a-sink-has-a-problem
      - alert: PenstockSinkChangesExpiring
        expr: max by (sink, reason) (penstock_sink_condition{type="LogRetained", status="False"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} has undelivered changes that are about to expire from its log, or have been lost."
          remedy: "Get the receiver going, or raise the retention in the Pipeline now. If the reason is ChangesMissed, give the Sink's resync a new value."
          runbook: guides/webhook.md#if-a-sink-has-a-problem
      - alert: PenstockBackfillStopped
        expr: max by (backfill) (penstock_backfill_condition{type="Ready", status="False"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Backfill {{ $labels.backfill }} has been stalled or retrying for 15 minutes."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see the cause and the fix. The rows that it has changed stay changed, and it goes on from there."
          runbook: guides/backfill.md#if-a-backfill-stops
      - alert: PenstockBackfillPaused
        expr: max by (backfill) (penstock_backfill_condition{type="Ready", status="True", reason=~"ReplicationLag|WaitingForLock"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Backfill {{ $labels.backfill }} has been waiting for a lock or a replica for an hour."
          remedy: "Run `penstock status NAME -n NAMESPACE` to see what it waits for."
          runbook: guides/backfill.md#if-a-backfill-stops
