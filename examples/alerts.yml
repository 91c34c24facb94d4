# Prometheus rules for what stream_metrics.prometheus.Collector exports. Change the limits to suit your model.
# Check them with: promtool check rules examples/alerts.yml
groups:
  - name: stream_metrics
    rules:
      # Pool the pods' counts and divide last: a mean of their recalls would weigh an idle pod like a busy one.
      - record: model:stream_metrics_positives:sum
        expr: sum without (instance, pod) (stream_metrics_true_positives + stream_metrics_false_negatives)

      - record: model:stream_metrics_recall:pooled
        expr: sum without (instance, pod) (stream_metrics_true_positives) / model:stream_metrics_positives:sum

      # An Alarm bounds its own false alarms, so it may wake someone at once.
      - alert: ModelAlarmFired
        expr: stream_metrics_alarm_fired == 1
        labels:
          severity: page
        annotations:
          summary: "An alarm of {{ $labels.model }} has fired."
          description: "A monitor's alarm fires for each slice apart; this alert's labels say which alarm and which slice."

      # A plain limit has no such bound; asking for enough positives keeps small slices quiet.
      # Where a model has a positive class, the other classes are left alone. So is a model whose counts are of
      # an unfair sample, or of rows whose labels are still coming.
      - alert: ModelRecallLow
        expr: |
          (model:stream_metrics_recall:pooled < 0.8 and model:stream_metrics_positives:sum >= 200)
            unless on (model, class) stream_metrics_positive_class == 0
            unless on (model) (stream_metrics_labels_uneven == 1 or stream_metrics_provisional == 1)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.model }} finds {{ $value | humanizePercentage }} of class {{ $labels.class }}."

      - alert: ModelMetricsUnreadable
        expr: stream_metrics_up == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "The counts of {{ $labels.model }} cannot be read; the service's log says why."

      # No alarm has fired, but one may be unable to: labels or predictions have stopped, say.
      - alert: ModelInDoubt
        expr: stream_metrics_status{status="doubt"} == 1
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "Nobody can tell whether {{ $labels.model }} is all right; its page says why, and what would settle it."

      - alert: ModelLabelsUneven
        expr: stream_metrics_labels_uneven == 1 unless on (model) stream_metrics_provisional == 1
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "The labels of {{ $labels.model }} are no fair sample, so some metrics are withheld; give them weights."

      # A monitor is judged by its predictions, since its labels come late.
      - alert: ModelSilent
        expr: |
          time() - (stream_metrics_newest_prediction_step_end_timestamp_seconds
            or stream_metrics_newest_step_end_timestamp_seconds) > 3600
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.model }} has counted no row for over an hour."

      # Such labels count as labelled, yet no metric rests on them.
      - alert: ModelLabelsTooLate
        expr: |
          delta(stream_metrics_coverage{state="too_late"}[1d])
            > ignoring (state) 0.2 * delta(stream_metrics_coverage{state="labelled"}[1d])
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "Over a fifth of the labels of {{ $labels.model }} come after the window has moved on; lengthen its span."
