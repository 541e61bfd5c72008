# For `promtool test rules`.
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
              summary: "shop/orders is stalled with TableNotFound, and its source may be retaining log."
              remedy: "`penstock status NAME` prints the cause and the fix."
              runbook: failures.md#a-pipeline-stalls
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
              summary: "shop/orders has not been able to run."
              remedy: "`penstock status NAME` says what it is waiting for."
              runbook: failures.md#a-database-is-down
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
              summary: "Log is piling up for shop/orders."
              remedy: "The SlotHealthy condition names what holds it back. End that transaction, or get the pipeline going."
              runbook: monitoring.md#slot-health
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
              summary: "shop/orders is about to lose its position."
              remedy: "Have the source keep more log now. Then deal with the cause that the SlotHealthy condition names."
              runbook: monitoring.md#slot-health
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
              summary: "shop/orders has lost its position."
              remedy: "Ask for a resync: change the penstock.dev/resync annotation."
              runbook: sweeps.md#lost-position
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
              summary: "shop/orders is further behind than its health.maxLag."
              remedy: "Look for locks, slow storage or many indexes on the target."
              runbook: monitoring.md#lag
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
              summary: "A Pod of shop/orders is failing with WorkerOutOfMemory."
              remedy: "The WorkersHealthy condition has the fix."
              runbook: failures.md#a-worker-cannot-run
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
              summary: "A deleted Pipeline may have left its slot, which retains log."
              remedy: "The CleanupIncomplete Event and the operator's log name it. Drop it with `penstock cleanup`."
              runbook: failures.md#deletion-cannot-clean-up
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
              summary: "No operator is leading, so status and the other alerts are out of date."
              remedy: "Look at the operator's Pods. Workers go on streaming meanwhile."
              runbook: failures.md#the-operator-or-the-api-server-is-down
  # A healthy pipeline raises none, also when it is suspended.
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
