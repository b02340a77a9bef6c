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

      # A node that cannot write cannot tell the others, and one that is embedded may not be scraped. So this asks both ways.
      - alert: SluiceNodeIsStalled
        expr: sluice_stalled == 1 or (max(sluice_stalled_nodes) > 0 unless on () sluice_stalled == 1)
        for: 30s
        labels: {severity: page}
        annotations:
          summary: A Sluice node is failing to record or release work.
          description: Its /readyz and `scheduler doctor` say which work, and its log has the database's error.

      - alert: SluiceWorkIsUnserved
        expr: max by (capability) (sluice_unserved_jobs) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: No live node accepts {{ $value }} due jobs of {{ $labels.capability }}.
          description: GET /v1/unserved names them. Start a node with a worker for them, or cancel them.

      - alert: SluiceWorkerIsDown
        expr: |
          max by (worker) (sluice_worker_down_seconds) > 300
          unless (max by (worker) (sluice_worker_paused) == 1 or max by (worker) (sluice_worker_live_nodes) == 0)
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.worker }} has answered nobody for {{ $value | humanizeDuration }}."
          description: >-
            Its jobs wait or go to another worker, until its outage.wait runs out.
            GET /v1/workers has the error and the time of the next probe.

      # While only one of a shared worker's tenants has jobs, an outage looks like that tenant's own trouble.
      - alert: SluiceTenantsAreHeld
        expr: |
          max by (worker) (sluice_worker_held_tenants) > 0
          unless (max by (worker) (sluice_worker_down) == 1 or max by (worker) (sluice_worker_paused) == 1)
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.worker }} keeps missing {{ $value }} of its tenants, whose jobs wait."
          description: The dashboard's Workers page and sluice.held_tenants have the tenants and their errors.

      # A job that pauses its key spends no retry, so it never faults. The range bridges the gaps between pauses.
      - alert: SluiceLimitIsStillPaused
        expr: max by (limit) (max_over_time(sluice_limit_paused_keys[15m])) > 0
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: Keys of {{ $labels.limit }} have been paused, on and off, for six hours.
          description: "`scheduler limits list` names them. See whether the provider's quota is spent, or the limit is set above it."

      - alert: SluiceWorkerIsStillPaused
        expr: max by (worker) (sluice_worker_paused) == 1
        for: 24h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.worker }} has been out of service for a day."
          description: Put it back with `scheduler workers resume`, or retire it.

      - alert: SluiceJobsAreLate
        expr: |
          max by (capability) (sluice_oldest_due_seconds) > 300
          unless max by (capability) (sluice_capability_paused) == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A job of {{ $labels.capability }} has been due for {{ $value | humanizeDuration }}.
          description: Add nodes, or raise the worker's concurrency or a limit. `scheduler doctor` says if the work is stuck.

      - alert: SluiceJobsHaveFaulted
        expr: max by (capability) (sluice_recently_faulted_jobs) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.capability }} faulted in the last 15 minutes."
          description: GET /v1/jobs?state=faulted gives the reasons. Mend the cause and replay them.

      # By default such a job faults only after hours.
      - alert: SluiceJobsKeepErring
        expr: max by (capability) (sluice_erring_jobs) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.capability }} keep ending in errors."
          description: The dashboard's overview links to one. Mend the cause, and `scheduler jobs run-now` spares them the wait.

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

      - alert: SluiceSlotHasNotSucceeded
        expr: max(sluice_late_schedules) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} schedules have a slot that did not succeed in time."
          description: "`scheduler doctor` names them. Replay, backfill or dismiss the slots."

      - alert: SluiceScheduleIsInvalid
        expr: max(sluice_invalid_schedules) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} schedules cannot fire."
          description: GET /v1/schedules?state=invalid gives the reasons.
