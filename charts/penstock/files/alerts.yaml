groups:
  - name: penstock
    rules:
      - alert: PenstockStalled
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is stalled with {{ $labels.reason }}, and its source may be retaining log."
          remedy: "`penstock status NAME` prints the cause and the fix."
          runbook: failures.md#a-pipeline-stalls
      - alert: PenstockNotRunning
        expr: max by (pipeline) (penstock_pipeline_condition{type="Reconciling", status="True", reason!="SlotCritical"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has not been able to run."
          remedy: "`penstock status NAME` says what it is waiting for."
          runbook: failures.md#a-database-is-down
      - alert: PenstockSlotAtRisk
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason="AtRisk"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Log is piling up for {{ $labels.pipeline }}."
          remedy: "The SlotHealthy condition names what holds it back. End that transaction, or get the pipeline going."
          runbook: monitoring.md#slot-health
      - alert: PenstockSlotCritical
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason="Critical"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is about to lose its position."
          remedy: "Have the source keep more log now. Then deal with the cause that the SlotHealthy condition names."
          runbook: monitoring.md#slot-health
      - alert: PenstockSlotLost
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="SlotHealthy", status="False", reason=~"Lost|Missing"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has lost its position."
          remedy: "Ask for a resync: change the penstock.dev/resync annotation."
          runbook: sweeps.md#lost-position
      - alert: PenstockLagging
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="CaughtUp", status="False", reason="Lagging"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is further behind than its health.maxLag."
          remedy: "Look for locks, slow storage or many indexes on the target."
          runbook: monitoring.md#lag
      - alert: PenstockWorkerFailing
        expr: max by (pipeline, reason) (penstock_pipeline_condition{type="WorkersHealthy", status="False"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A Pod of {{ $labels.pipeline }} is failing with {{ $labels.reason }}."
          remedy: "The WorkersHealthy condition has the fix."
          runbook: failures.md#a-worker-cannot-run
      - alert: PenstockSlotAbandoned
        expr: sum(increase(penstock_operator_incomplete_cleanups_total[1h])) > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: "A deleted Pipeline may have left its slot, which retains log."
          remedy: "The CleanupIncomplete Event and the operator's log name it. Drop it with `penstock cleanup`."
          runbook: failures.md#deletion-cannot-clean-up
      - alert: PenstockOperatorDown
        expr: absent(penstock_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No operator is leading, so status and the other alerts are out of date."
          remedy: "Look at the operator's Pods. Workers go on streaming meanwhile."
          runbook: failures.md#the-operator-or-the-api-server-is-down
