# Prometheus alert rules for `ebbline serve` and `ebbline shape`. They expect a scrape job named "ebbline".
groups:
  - name: ebbline
    rules:
      - alert: EbblineDown
        expr: up{job="ebbline"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so uploads are not being planned."

      - alert: EbblineFeedStopped
        expr: ebbline_load_age_seconds > 3 * ebbline_slot_seconds + 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Cell {{ $labels.cell }} has no fresh load. Check its feed."

      # This also covers a feed that was dead before the server started, or that spells a cell's name otherwise.
      - alert: EbblineUploadsUnfed
        expr: ebbline_uploads_unfed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Uploads wait in a cell that has no load. `ebbline status` names it."

      - alert: EbblineUploadsAtRisk
        expr: ebbline_uploads_at_risk > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Uploads in cell {{ $labels.cell }} will be late. `ebbline status` lists them first."

      - alert: EbblineUploadsMissed
        expr: increase(ebbline_uploads_ended_total{outcome=~"late|abandoned"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Uploads in cell {{ $labels.cell }} ended {{ $labels.outcome }}."

      - alert: EbblineOverTarget
        expr: rate(ebbline_over_target_seconds_total[1h]) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cell {{ $labels.cell }} was over its target for more than a quarter of the last hour."

      - alert: EbblinePolicyFailing
        expr: increase(ebbline_fallbacks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A policy fails, and a rule answers for it. The log has the cause."
