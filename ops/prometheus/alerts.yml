# Every worker applies every record and holds the whole graph, so those metrics take max and not sum.
groups:
  - name: freshrec
    rules:
      - alert: FreshrecDown
        expr: up{job="freshrec"} == 0 or freshrec_reachable == 0 or max(freshrec_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A role is down, or cannot reach Kafka or Redis. Run `freshrec doctor`.
      - alert: FreshrecStreamStalled
        expr: max(freshrec_source_lag_messages) > 0 unless sum(rate(freshrec_kafka_messages_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Messages wait in Kafka, and none is being read. See the workers' logs.
      - alert: FreshrecListsStale
        expr: |
          histogram_quantile(0.9, sum by (le) (rate(freshrec_freshness_seconds_bucket[5m]))) > 5
          or (max(freshrec_journal_lag_appends) > 0 unless sum(rate(freshrec_lists_published_total[2m])) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Lists trail their events by more than five seconds. Add workers.
      - alert: FreshrecRejects
        expr: |
          max(rate(freshrec_records_total{outcome="rejected"}[10m]))
          > 0.01 * max(sum by (instance) (rate(freshrec_records_total[10m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of records are rejected. Run `freshrec rejects`.
      - alert: FreshrecTrainingFailed
        expr: |
          sum(increase(freshrec_training_runs_total{outcome="failed"}[1h])) > 0
          unless sum(increase(freshrec_training_runs_total{outcome!="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Every training run of the last hour failed. Run `freshrec models`.
      - alert: FreshrecQualityFalling
        expr: |
          sum(rate(freshrec_judged_events_total{outcome="hit"}[1h])) / sum(rate(freshrec_judged_events_total[1h]))
          < 0.6 * sum(rate(freshrec_judged_events_total{outcome="hit"}[1d])) / sum(rate(freshrec_judged_events_total[1d]))
          and sum(increase(freshrec_judged_events_total[1h])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The live hit rate is under 60% of the day's. Consider `freshrec models --rollback`.
      - alert: FreshrecMemoryHigh
        expr: freshrec_memory_bytes > ignoring (role) group_left 0.45 * freshrec_memory_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A role holds over 45% of the memory, and an expiry would double that. Shorten retention.
