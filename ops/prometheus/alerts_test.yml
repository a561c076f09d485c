# promtool test rules alerts_test.yml. Each alert is quiet while all is well, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'freshrec_workers', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: FreshrecDown, eval_time: 9m}
      - alertname: FreshrecDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A role is down, or cannot reach Kafka or Redis. Run `freshrec doctor`.
  - interval: 1m
    input_series:
      - {series: 'freshrec_source_lag_messages', values: 50x20}
      - {series: 'freshrec_kafka_messages_total', values: 0+100x10 1000x10}
    alert_rule_test:
      - {alertname: FreshrecStreamStalled, eval_time: 10m}
      - alertname: FreshrecStreamStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Messages wait in Kafka, and none is being read. See the workers' logs.
  - interval: 1m
    input_series:
      - {series: 'freshrec_freshness_seconds_bucket{le="0.1"}', values: 0+100x10 1000x20}
      - {series: 'freshrec_freshness_seconds_bucket{le="60"}', values: 0+100x31}
      - {series: 'freshrec_freshness_seconds_bucket{le="+Inf"}', values: 0+100x31}
    alert_rule_test:
      - {alertname: FreshrecListsStale, eval_time: 10m}
      - alertname: FreshrecListsStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Lists trail their events by more than five seconds. Add workers.
  - interval: 1m
    input_series:
      - {series: 'freshrec_records_total{outcome="counted"}', values: 0+1000x60}
      - {series: 'freshrec_records_total{outcome="rejected"}', values: 0+5x30 250+100x29}
    alert_rule_test:
      - {alertname: FreshrecRejects, eval_time: 30m}
      - alertname: FreshrecRejects
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of records are rejected. Run `freshrec rejects`.
  - interval: 1m
    input_series:
      - {series: 'freshrec_training_runs_total{outcome="failed"}', values: 0+1x120}
      - {series: 'freshrec_training_runs_total{outcome="promoted"}', values: 0x10 1x110}
    alert_rule_test:
      - {alertname: FreshrecTrainingFailed, eval_time: 30m}
      - alertname: FreshrecTrainingFailed
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Every training run of the last hour failed. Run `freshrec models`.
  - interval: 1m
    input_series:
      - {series: 'freshrec_judged_events_total{outcome="hit"}', values: 0+20x600 12005+5x120}
      - {series: 'freshrec_judged_events_total{outcome="miss"}', values: 0+80x721}
    alert_rule_test:
      - {alertname: FreshrecQualityFalling, eval_time: 600m}
      - alertname: FreshrecQualityFalling
        eval_time: 710m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The live hit rate is under 60% of the day's. Consider `freshrec models --rollback`.
  - interval: 1m
    input_series:
      - {series: 'freshrec_memory_bytes{role="worker"}', values: 30x19 50x20}
      - {series: 'freshrec_memory_limit_bytes', values: 100x40}
    alert_rule_test:
      - {alertname: FreshrecMemoryHigh, eval_time: 19m}
      - alertname: FreshrecMemoryHigh
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, role: worker}
            exp_annotations:
              summary: A role holds over 45% of the memory, and an expiry would double that. Shorten retention.
