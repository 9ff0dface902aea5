# The project's docs/runbook.md says what each means, and what to do.
groups:
  - name: pm-engine
    rules:
      - alert: PmEngineDown
        expr: up{job="pm-engine"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The engine does not answer, so no stop protects its positions"

      - alert: PmEngineRestarting
        expr: changes(pm_engine_start_time_seconds[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "The engine has started three times in half an hour"

      - alert: PmEngineNotRunning
        expr: pm_engine_phase{phase="running"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The engine has not begun to trade in ten minutes"

      - alert: PmEngineHalted
        expr: pm_engine_halt{kind!="Drain"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} is set"

      - alert: PmEngineDrained
        expr: pm_engine_halt{kind="Drain"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Drain is set, so nothing is bought"

      - alert: PmEngineFeedDown
        expr: pm_engine_feed_down_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.feed }} feed has been down for two minutes"

      - alert: PmEngineAccountUnknown
        expr: pm_engine_account_known == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Our orders and fills cannot be read from the venue"

      - alert: PmEngineOrdersUnknown
        expr: pm_engine_unknown_orders > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The fate of an order has been unknown for ten minutes"

      - alert: PmEngineExitBlocked
        expr: pm_engine_troubles{code="exit_blocked"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An exit has been blocked for five minutes"

      - alert: PmEngineAlertsUndelivered
        expr: pm_engine_troubles{code="alerts_undelivered"} > 0
        labels: {severity: critical}
        annotations:
          summary: "The engine's own alerts are not being delivered"

      - alert: PmEngineEvidenceGaps
        expr: increase(pm_engine_evidence_gaps_total{feed!="market"}[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.feed }} feed keeps dropping"

      - alert: PmEngineListingsStale
        expr: pm_engine_discovery_age_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "The listings have not been read for an hour"

      - alert: PmEngineInputDown
        expr: pm_engine_troubles{code=~"input_.+"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A strategy's input has been down for fifteen minutes"

      - alert: PmEngineBooksUntrusted
        expr: pm_engine_trusted_books / pm_engine_books < 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Under 90% of the books are trusted"

      - alert: PmEngineNoMarkets
        expr: pm_engine_books == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No market is followed"

      - alert: PmEngineLossNearLimit
        expr: pm_engine_loss_dollars / ignoring (limit) pm_engine_limit_dollars{limit="max_loss"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The loss is past 80% of max_loss"

      - alert: PmEngineRedemptionFailing
        expr: increase(pm_engine_redemption_failures_total[2h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An attempt to redeem has failed"

      - alert: PmEngineTaskFailing
        expr: increase(pm_engine_failures_total[5m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.task }} task has been failing for twenty minutes"

      - alert: PmEngineShardRestarting
        expr: increase(pm_engine_shard_restarts_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker process ended and was started again"

      - alert: PmEngineLagging
        expr: histogram_quantile(0.99, rate(pm_engine_tick_delay_seconds_bucket[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The engine's tick runs over a second late"

      - alert: PmEngineSlowDisk
        expr: histogram_quantile(0.99, rate(pm_engine_commit_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes to the store take over half a second"
