# For `promtool test rules`. Each case lists every alert that fires, and its series include near
# misses that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: roles that are missing, down or cut off
    interval: 1m
    input_series:
      - {series: 'agristream_role_info{role="worker"}', values: 1+0x9 stale}
      - {series: 'agristream_role_info{role="api"}', values: 1+0x30}
      - {series: 'up{job="agristream", instance="a"}', values: 0+0x30}
      - {series: 'up{job="agristream", instance="restarted"}', values: 1+0x17 0 0 0}
      - {series: 'up{job="other", instance="b"}', values: 0+0x30}
      - {series: 'agristream_source_up{instance="a", source="postgresql"}', values: 0+0x30}
      - {series: 'agristream_source_up{instance="a", source="kafka"}', values: 0+0x30}
      - {series: 'agristream_source_up{instance="b", source="postgresql"}', values: 1+0x30}
      - {series: 'agristream_source_up{instance="b", source="kafka"}', values: 0+0x30}
    promql_expr_test:
      - expr: &firing >
          count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="NoWorker", role="worker"}'}
          - {value: 1, labels: '{alertname="RoleMissing", role="scheduler"}'}
          - {value: 1, labels: '{alertname="ProcessDown", job="agristream", instance="a"}'}
          - {value: 1, labels: '{alertname="PostgresUnreachable", instance="a", source="postgresql"}'}
          - {value: 1, labels: '{alertname="SourceUnreadable", instance="b", source="kafka"}'}

  - name: an idle system raises nothing
    interval: 1m
    input_series:
      - &worker {series: 'agristream_role_info{role="worker"}', values: 1+0x400}
      - &api {series: 'agristream_role_info{role="api"}', values: 1+0x400}
      - &scheduler {series: 'agristream_role_info{role="scheduler"}', values: 1+0x400}
      - {series: 'agristream_lag_events{topic="t"}', values: 0+0x60}
      - {series: 'agristream_events_total{topic="t", outcome="refused"}', values: 500+0x60}
      - {series: 'agristream_outbox_results', values: 0+0x60}
      - {series: 'agristream_published_total', values: 5+0x60}
      - {series: 'agristream_result_delay_seconds_bucket{le="120"}', values: 0+0x60}
      - {series: 'agristream_result_delay_seconds_bucket{le="+Inf"}', values: 5+0x60}
      - {series: 'agristream_http_requests_total{status="503"}', values: 5+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: events that are stuck, too many or refused
    interval: 1m
    input_series:
      - *worker
      - *api
      - *scheduler
      - {series: 'agristream_lag_events{topic="stuck"}', values: 1+0x30}
      - {series: 'agristream_events_total{topic="stuck", outcome="applied"}', values: 9+0x30}
      - {series: 'agristream_lag_events{topic="unread"}', values: 1+10x30}
      - {series: 'agristream_lag_events{topic="slow"}', values: 40000+0x30}
      - {series: 'agristream_events_total{topic="slow", outcome="applied"}', values: 0+6000x30}
      - {series: 'agristream_lag_events{topic="busy", instance="a"}', values: 20000+0x30}
      - {series: 'agristream_lag_events{topic="busy", instance="b"}', values: 20000+0x30}
      - {series: 'agristream_events_total{topic="busy", outcome="applied"}', values: 0+6000x30}
      - {series: 'agristream_events_total{topic="busy", outcome="refused"}', values: 0+30x30}
      - {series: 'agristream_events_total{topic="bad", outcome="applied"}', values: 0+100x30}
      - {series: 'agristream_events_total{topic="bad", outcome="refused"}', values: 0+5x30}
      - {series: 'agristream_events_total{topic="bad", outcome="skipped"}', values: 0+9000x30}
      - {series: 'agristream_events_total{topic="quiet", outcome="refused"}', values: 0+0x19 3+0x10}
      - {series: 'agristream_paused{lane="clicks"}', values: 1+0x30}
      - {series: 'agristream_paused{lane="items"}', values: 0+0x27 1 1 1}
      - {series: 'agristream_consumer_restarts_total{instance="a"}', values: 0+1x30}
      - {series: 'agristream_consumer_restarts_total{instance="b"}', values: 0+0x19 1+0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="EventsStuck", topic="stuck"}'}
          - {value: 1, labels: '{alertname="EventsStuck", topic="unread"}'}
          - {value: 1, labels: '{alertname="FallingBehind", topic="slow"}'}
          - {value: 1, labels: '{alertname="EventsRefused", topic="bad"}'}
          - {value: 1, labels: '{alertname="WorkPaused", lane="clicks"}'}
          - {value: 1, labels: '{alertname="ConsumerRestarting", instance="a"}'}

  - name: results that are late, failing or unsent
    interval: 1m
    input_series:
      - *worker
      - *api
      - *scheduler
      - {series: 'agristream_result_delay_seconds_bucket{result="scores", le="60"}', values: 0+80x30}
      - {series: 'agristream_result_delay_seconds_bucket{result="scores", le="120"}', values: 0+100x30}
      - {series: 'agristream_result_delay_seconds_bucket{result="scores", le="+Inf"}', values: 0+100x30}
      - {series: 'agristream_result_delay_seconds_bucket{result="matches", le="60"}', values: 0+99x30}
      - {series: 'agristream_result_delay_seconds_bucket{result="matches", le="120"}', values: 0+100x30}
      - {series: 'agristream_result_delay_seconds_bucket{result="matches", le="+Inf"}', values: 0+100x30}
      - {series: 'agristream_failing_results{result="scores"}', values: 0+0x9 2+0x20}
      - {series: 'agristream_outbox_results', values: 7+0x30}
      - {series: 'agristream_published_total', values: 0+9x14 126+0x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="ResultsLate", result="scores"}'}
          - {value: 1, labels: '{alertname="ResultsFailing", result="scores"}'}
          - {value: 1, labels: '{alertname="OutboxStuck"}'}

  - name: models that fail, drift or age
    interval: 1m
    input_series:
      - *worker
      - *api
      - *scheduler
      - {series: 'agristream_training_failed{model="crop"}', values: 1+0x400}
      - {series: 'agristream_training_failed{model="height"}', values: 1+0x99 0+0x300}
      - {series: 'agristream_drift_ratio{model="crop"}', values: 1.2+0x400}
      - {series: 'agristream_drift_ratio{model="height"}', values: 1.2+0x299 0+0x100}
      - {series: 'agristream_model_age_seconds{model="crop"}', values: 2600000+60x400}
      - {series: 'agristream_model_age_seconds{model="height"}', values: 86400+60x400}
    promql_expr_test:
      - expr: *firing
        eval_time: 400m
        exp_samples:
          - {value: 1, labels: '{alertname="TrainingFailed", model="crop"}'}
          - {value: 1, labels: '{alertname="ModelDrifted", model="crop"}'}
          - {value: 1, labels: '{alertname="ModelOld", model="crop"}'}

  - name: an API that fails or is slow, where callers' own errors and uploads do not count
    interval: 1m
    input_series:
      - *worker
      - *api
      - *scheduler
      - {series: 'agristream_http_requests_total{status="200"}', values: 0+100x30}
      - {series: 'agristream_http_requests_total{status="400"}', values: 0+50x30}
      - {series: 'agristream_http_requests_total{status="503"}', values: 0+0x14 10+10x15}
      - {series: 'agristream_http_request_seconds_bucket{route="/v1/recommendations", le="0.5"}', values: 0+9x30}
      - {series: 'agristream_http_request_seconds_bucket{route="/v1/recommendations", le="1"}', values: 0+10x30}
      - {series: 'agristream_http_request_seconds_bucket{route="/v1/recommendations", le="+Inf"}', values: 0+10x30}
      - {series: 'agristream_http_request_seconds_bucket{route="/v1/scores/table", le="1"}', values: 0+0x30}
      - {series: 'agristream_http_request_seconds_bucket{route="/v1/scores/table", le="+Inf"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: [&slow {value: 1, labels: '{alertname="ApiSlow", route="/v1/recommendations"}'}]
      - expr: *firing
        eval_time: 30m
        exp_samples: [*slow, {value: 1, labels: '{alertname="ApiErrors"}'}]
