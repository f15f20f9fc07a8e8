# Gauges that come from the database are the same on every host, hence max. Counters are each host's own, hence sum.
groups:
  - name: dispatch
    rules:
      - alert: DispatchDown
        expr: up{job="dispatch"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its agents wait for it, for up to 24 hours."
      - alert: DispatchDependencyDown
        expr: dispatch_dependency_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from its {{ $labels.dependency }}. Run `dispatch doctor` there."
      - alert: DispatchOutboxStuck
        expr: max(dispatch_outbox_lag_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Accepted work is not reaching Temporal. The server's log says why."
      - alert: DispatchDiskLow
        expr: dispatch_disk_free_bytes / dispatch_disk_size_bytes < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is over 90% full. Free some with `dispatch space rm`."
      - alert: DispatchRunsFailing
        expr: |
          sum by (family) (increase(dispatch_runs_closed_total{outcome="failed"}[30m])) > 3
          and on () sum(increase(dispatch_runs_closed_total{outcome="failed"}[30m])) / sum(increase(dispatch_runs_closed_total[30m])) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of runs fail, with {{ $labels.family }}. See `dispatch incidents`."
      - alert: DispatchWatchdogFiring
        expr: sum(increase(dispatch_watchdog_firings_total[1h])) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Agents keep going silent. `dispatch events RUN` shows where."
      - alert: DispatchQueueOld
        expr: max(dispatch_queue_age_seconds) > 1800
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A run has been pending for over half an hour. `dispatch show RUN` says what it waits for."
      - alert: DispatchApprovalsWaiting
        expr: max(dispatch_approvals_waiting) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Agents have been waiting for a human for half an hour. See `dispatch approvals`."
      - alert: DispatchSpendHigh
        expr: sum(increase(dispatch_spend_dollars_total[1h])) > 100
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over $100 went to models in an hour. See `dispatch costs`."
      - alert: DispatchWorkflowsSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(temporal_workflow_task_schedule_to_start_latency_seconds_bucket[10m]))) > 2.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Workflow tasks wait for a worker. Check the load on the hosts and on Temporal."
