# promtool test rules rules_test.yml
# Each rule is quiet at first, and then fires. A sample is a minute.
rule_files: [rules.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="pm-engine"}', values: 1 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: PmEngineDown, eval_time: 2m}
      - alertname: PmEngineDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: pm-engine}
            exp_annotations: {summary: "The engine does not answer, so no stop protects its positions"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_start_time_seconds', values: 1 1 2 2 3 3 4 4}
    alert_rule_test:
      - {alertname: PmEngineRestarting, eval_time: 5m}
      - alertname: PmEngineRestarting
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The engine has started three times in half an hour"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_phase{phase="running"}', values: 0 0 1 0x15}
    alert_rule_test:
      - {alertname: PmEngineNotRunning, eval_time: 12m}
      - alertname: PmEngineNotRunning
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, phase: running}
            exp_annotations: {summary: "The engine has not begun to trade in ten minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_halt{kind="PnlKillSwitch"}', values: 0 0 0 1x5}
      - {series: 'pm_engine_halt{kind="Drain"}', values: 1x8}
    alert_rule_test:
      - {alertname: PmEngineHalted, eval_time: 2m}
      - alertname: PmEngineHalted
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, kind: PnlKillSwitch}
            exp_annotations: {summary: "PnlKillSwitch is set"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_halt{kind="Drain"}', values: 1x20}
    alert_rule_test:
      - {alertname: PmEngineDrained, eval_time: 10m}
      - alertname: PmEngineDrained
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Drain}
            exp_annotations: {summary: "Drain is set, so nothing is bought"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_feed_down_seconds{feed="user"}', values: 0+60x5}
    alert_rule_test:
      - {alertname: PmEngineFeedDown, eval_time: 1m}
      - alertname: PmEngineFeedDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, feed: user}
            exp_annotations: {summary: "The user feed has been down for two minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_account_known', values: 1 0 0 1 0x8}
    alert_rule_test:
      - {alertname: PmEngineAccountUnknown, eval_time: 8m}
      - alertname: PmEngineAccountUnknown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Our orders and fills cannot be read from the venue"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_unknown_orders', values: 1 1 0 1x15}
    alert_rule_test:
      - {alertname: PmEngineOrdersUnknown, eval_time: 12m}
      - alertname: PmEngineOrdersUnknown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The fate of an order has been unknown for ten minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_troubles{code="exit_blocked"}', values: 0 1 0 1x10}
    alert_rule_test:
      - {alertname: PmEngineExitBlocked, eval_time: 7m}
      - alertname: PmEngineExitBlocked
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, code: exit_blocked}
            exp_annotations: {summary: "An exit has been blocked for five minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_troubles{code="alerts_undelivered"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: PmEngineAlertsUndelivered, eval_time: 1m}
      - alertname: PmEngineAlertsUndelivered
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, code: alerts_undelivered}
            exp_annotations: {summary: "The engine's own alerts are not being delivered"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_evidence_gaps_total{feed="rtds"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: PmEngineEvidenceGaps, eval_time: 5m}
      - alertname: PmEngineEvidenceGaps
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, feed: rtds}
            exp_annotations: {summary: "The rtds feed keeps dropping"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_discovery_age_seconds', values: 0+60x70}
    alert_rule_test:
      - {alertname: PmEngineListingsStale, eval_time: 59m}
      - alertname: PmEngineListingsStale
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The listings have not been read for an hour"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_troubles{code="input_failed"}', values: 1 0 1x20}
    alert_rule_test:
      - {alertname: PmEngineInputDown, eval_time: 16m}
      - alertname: PmEngineInputDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, code: input_failed}
            exp_annotations: {summary: "A strategy's input has been down for fifteen minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_trusted_books', values: 95x11 50x15}
      - {series: 'pm_engine_books', values: 100x30}
    alert_rule_test:
      - {alertname: PmEngineBooksUntrusted, eval_time: 11m}
      - alertname: PmEngineBooksUntrusted
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Under 90% of the books are trusted"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_books', values: 0x40}
    alert_rule_test:
      - {alertname: PmEngineNoMarkets, eval_time: 20m}
      - alertname: PmEngineNoMarkets
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No market is followed"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_loss_dollars', values: 70x7 90x8}
      - {series: 'pm_engine_limit_dollars{limit="max_loss"}', values: 100x20}
      - {series: 'pm_engine_limit_dollars{limit="max_order"}', values: 25x20}
    alert_rule_test:
      - {alertname: PmEngineLossNearLimit, eval_time: 7m}
      - alertname: PmEngineLossNearLimit
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The loss is past 80% of max_loss"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_redemption_failures_total', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: PmEngineRedemptionFailing, eval_time: 5m}
      - alertname: PmEngineRedemptionFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "An attempt to redeem has failed"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_failures_total{task="discovery"}', values: 0+1x30}
      - {series: 'pm_engine_failures_total{task="cash"}', values: 0 1x29}
    alert_rule_test:
      - {alertname: PmEngineTaskFailing, eval_time: 15m}
      - alertname: PmEngineTaskFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, task: discovery}
            exp_annotations: {summary: "The discovery task has been failing for twenty minutes"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_shard_restarts_total', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: PmEngineShardRestarting, eval_time: 5m}
      - alertname: PmEngineShardRestarting
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A worker process ended and was started again"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_tick_delay_seconds_bucket{le="1.0"}', values: 0+100x15 1590+90x44}
      - {series: 'pm_engine_tick_delay_seconds_bucket{le="10.0"}', values: 0+100x60}
      - {series: 'pm_engine_tick_delay_seconds_bucket{le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: PmEngineLagging, eval_time: 15m}
      - alertname: PmEngineLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The engine's tick runs over a second late"}

  - interval: 1m
    input_series:
      - {series: 'pm_engine_commit_seconds_bucket{le="0.5"}', values: 0+100x15 1590+90x44}
      - {series: 'pm_engine_commit_seconds_bucket{le="10.0"}', values: 0+100x60}
      - {series: 'pm_engine_commit_seconds_bucket{le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: PmEngineSlowDisk, eval_time: 15m}
      - alertname: PmEngineSlowDisk
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Writes to the store take over half a second"}
