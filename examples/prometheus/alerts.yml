# Every node exports the same cluster gauges, so the rules take their max, never their sum.
groups:
  - name: sluice
    rules:
      - alert: SluiceIsDown
        expr: absent(sluice_ready == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No Sluice node is ready, so no job runs.

      - alert: SluiceNodeIsUnready
        expr: sluice_ready == 0 or sluice_database_up == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is not ready, or cannot read the database."
          description: See its /readyz and its log.

      - alert: SluiceWorkIsUnserved
        expr: max by (capability) (sluice_unserved_jobs) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: No live node accepts {{ $value }} due jobs of {{ $labels.capability }}.
          description: GET /v1/unserved names them. Start a node with a worker for them, or cancel them.

      - alert: SluiceJobsAreLate
        expr: |
          max by (capability) (sluice_oldest_due_seconds) > 300
          unless max by (capability) (sluice_capability_paused) == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A job of {{ $labels.capability }} has been due for {{ $value | humanizeDuration }}.
          description: Add nodes, or raise the worker's concurrency or the capability's limit.

      - alert: SluiceJobsHaveFaulted
        expr: max by (capability) (sluice_recently_faulted_jobs) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.capability }} faulted in the last 15 minutes."
          description: GET /v1/jobs?state=faulted gives the reasons. Mend the cause and replay them.

      - alert: SluiceWorkerIsFailing
        expr: |
          sum by (worker) (rate(sluice_attempts_total{result=~"errored|expired"}[5m]))
          / sum by (worker) (rate(sluice_attempts_total[5m])) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts on {{ $labels.worker }} end in an error or a timeout."

      - alert: SluiceSchedulesAreLate
        expr: max(sluice_schedule_lag_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A schedule's slot is {{ $value | humanizeDuration }} overdue.

      - alert: SluiceScheduleIsInvalid
        expr: max(sluice_invalid_schedules) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} schedules cannot fire."
          description: GET /v1/schedules?state=invalid gives the reasons.
