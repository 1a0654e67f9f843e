# Every role reports what the servers hold, so those figures are taken with max, and not summed.
groups:
  - name: processes
    rules:
      - alert: NoWorker
        expr: absent(agristream_role_info{role="worker"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so events wait in Kafka.
          action: Read the last lines of a worker's log, which name the cause, and start it again.
      - alert: RoleMissing
        expr: absent(agristream_role_info{role="api"}) or absent(agristream_role_info{role="scheduler"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No {{ $labels.role }} is running.
          action: Start it, or remove it from this rule if you do without it.
      - alert: ProcessDown
        expr: up{job="agristream"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          action: Start it again. If it runs, check its AGRISTREAM_METRICS_HOST and AGRISTREAM_METRICS_PORT.
      - alert: PostgresUnreachable
        expr: agristream_source_up{source="postgresql"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read PostgreSQL."
          action: Run `agristream status` there for the cause. Work goes on by itself once it is mended.
      - alert: SourceUnreadable
        expr: >
          agristream_source_up{source!="postgresql"} == 0
          unless ignoring (source) agristream_source_up{source="postgresql"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.source }}."
          action: For kafka, run `agristream status` there. For quality, look for slow queries in PostgreSQL.

  - name: stream
    rules:
      - alert: WorkPaused
        expr: agristream_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lane }} keeps failing on {{ $labels.instance }}."
          action: Find "paused" in that process's log, and mend the cause that it gives. Nothing is lost meanwhile.
      - alert: EventsStuck
        expr: >
          max by (topic) (agristream_lag_events) > 0
          unless sum by (topic) (rate(agristream_events_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events wait in {{ $labels.topic }}, and none is applied.
          action: Read the workers' logs for a pause, a lock, or a request to run `agristream rewind`.
      - alert: FallingBehind
        expr: >
          max by (topic) (agristream_lag_events)
          > 300 * (sum by (topic) (rate(agristream_events_total[5m])) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} holds more than five minutes of work."
          action: Add workers, up to the topic's partitions. If PostgreSQL is the busy one, give it more CPU.
      - alert: ResultsLate
        expr: >
          histogram_quantile(0.95, sum by (result, le) (rate(agristream_result_delay_seconds_bucket[10m])))
          > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.result }} follow their events by more than a minute."
          action: See which of lag, backlog and outbox is high. More workers help with the first two.
      - alert: OutboxStuck
        expr: max(agristream_outbox_results) > 0 unless sum(rate(agristream_published_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Results wait in the outbox, and none reaches Kafka.
          action: Find "publishing paused" in the workers' logs. Check that they may write in transactions.
      - alert: ResultsFailing
        expr: max by (result) (agristream_failing_results) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some {{ $labels.result }} cannot be computed.
          action: Find "will be tried again" in the workers' logs. If a new model brought it, roll that back.
      - alert: EventsRefused
        expr: >
          sum by (topic) (increase(agristream_events_total{outcome="refused"}[15m]))
          > 0.01 * sum by (topic) (increase(agristream_events_total{outcome!="skipped"}[15m])) + 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the events in {{ $labels.topic }} are refused.
          action: Read the reasons in `agristream dead-letters`, mend the producer or the mapping, and resend.
      - alert: ConsumerRestarting
        expr: increase(agristream_consumer_restarts_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps replacing its consumer."
          action: Find "restarting the consumer" in its log, and check its link to Kafka.

  - name: models
    rules:
      - alert: TrainingFailed
        expr: max by (model) (agristream_training_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last training of {{ $labels.model }} failed. The live version still serves.
          action: Read the error in `agristream models runs`. If the training was killed, add memory.
      - alert: ModelDrifted
        expr: max by (model) (agristream_drift_ratio) > 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has drifted, and no new version has mended that."
          action: See in `agristream models runs` why none went live, and check the producers' units.
      - alert: ModelOld
        expr: max by (model) (agristream_model_age_seconds) > 30 * 86400
        labels: {severity: info}
        annotations:
          summary: The live {{ $labels.model }} was trained over 30 days ago.
          action: Nothing, if its data is unchanged. Else see in `agristream models runs` why none went live.

  - name: api
    rules:
      - alert: ApiErrors
        expr: >
          sum(rate(agristream_http_requests_total{status=~"5.."}[5m]))
          > 0.02 * sum(rate(agristream_http_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 2% of HTTP requests fail.
          action: The body of a 503 names what is down or overloaded. The cause of a 500 is in the API's log.
      - alert: ApiSlow
        expr: >
          histogram_quantile(0.95, sum by (route, le) (
            rate(agristream_http_request_seconds_bucket{route=~"/v1/(recommendations|items/.*|questions/.*)"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One in twenty answers of {{ $labels.route }} takes over half a second.
          action: If inference time is high, add API processes or a GPU. If not, look at PostgreSQL.
