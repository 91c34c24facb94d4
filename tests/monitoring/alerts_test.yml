# Each alert of examples/alerts.yml, on a model named "bad" that should raise it and a "good" one that should not.
rule_files: [../../examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'stream_metrics_alarm_fired{model="bad"}', values: 1+0x90 }
      - { series: 'stream_metrics_alarm_fired{model="good"}', values: 0+0x90 }
      # A monitor whose labels are late is not silent.
      - { series: 'stream_metrics_newest_step_end_timestamp_seconds{model="late"}', values: 60+0x90 }
      - { series: 'stream_metrics_newest_prediction_step_end_timestamp_seconds{model="late"}', values: 60+60x90 }
      - { series: 'stream_metrics_up{model="bad"}', values: 0+0x90 }
      - { series: 'stream_metrics_up{model="good"}', values: 1+0x90 }
      - { series: 'stream_metrics_true_positives{model="bad"}', values: 150+0x90 }
      - { series: 'stream_metrics_false_negatives{model="bad"}', values: 50+0x90 }
      - { series: 'stream_metrics_true_positives{model="good"}', values: 1+0x90 }
      - { series: 'stream_metrics_false_negatives{model="good"}', values: 2+0x90 }
      - { series: 'stream_metrics_newest_step_end_timestamp_seconds{model="bad"}', values: 60+0x90 }
      - { series: 'stream_metrics_newest_step_end_timestamp_seconds{model="good"}', values: 60+60x90 }
      - { series: 'stream_metrics_coverage{model="bad",state="labelled"}', values: 0+10x90 }
      - { series: 'stream_metrics_coverage{model="good",state="labelled"}', values: 0+10x90 }
      - { series: 'stream_metrics_coverage{model="bad",state="too_late"}', values: 0+3x90 }
      - { series: 'stream_metrics_coverage{model="good",state="too_late"}', values: 0+1x90 }
      # A low recall of the negative class is no fault.
      - { series: 'stream_metrics_true_positives{model="good",class="0"}', values: 100+0x90 }
      - { series: 'stream_metrics_false_negatives{model="good",class="0"}', values: 900+0x90 }
      - { series: 'stream_metrics_positive_class{model="good",class="0"}', values: 0+0x90 }
      - { series: 'stream_metrics_status{model="bad",status="doubt"}', values: 1+0x90 }
      - { series: 'stream_metrics_status{model="good",status="doubt"}', values: 0+0x90 }
      - { series: 'stream_metrics_status{model="good",status="ok"}', values: 1+0x90 }
      - { series: 'stream_metrics_labels_uneven{model="good"}', values: 0+0x90 }
      # The counts of an audit without weights, or of young rows, prove no low recall.
      - { series: 'stream_metrics_labels_uneven{model="audited"}', values: 1+0x90 }
      - { series: 'stream_metrics_provisional{model="audited"}', values: 0+0x90 }
      - { series: 'stream_metrics_true_positives{model="audited"}', values: 150+0x90 }
      - { series: 'stream_metrics_false_negatives{model="audited"}', values: 50+0x90 }
      - { series: 'stream_metrics_labels_uneven{model="young"}', values: 1+0x90 }
      - { series: 'stream_metrics_provisional{model="young"}', values: 1+0x90 }
      - { series: 'stream_metrics_true_positives{model="young"}', values: 150+0x90 }
      - { series: 'stream_metrics_false_negatives{model="young"}', values: 50+0x90 }
    promql_expr_test:
      - expr: count by (model, alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { labels: '{model="bad",alertname="ModelAlarmFired"}', value: 1 }
          - { labels: '{model="bad",alertname="ModelRecallLow"}', value: 1 }
          - { labels: '{model="bad",alertname="ModelMetricsUnreadable"}', value: 1 }
          - { labels: '{model="bad",alertname="ModelInDoubt"}', value: 1 }
          - { labels: '{model="bad",alertname="ModelSilent"}', value: 1 }
          - { labels: '{model="bad",alertname="ModelLabelsTooLate"}', value: 1 }
          - { labels: '{model="audited",alertname="ModelLabelsUneven"}', value: 1 }
