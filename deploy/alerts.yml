# Prometheus alert rules, for a scrape job named kernelhost that has an operator's token.
groups:
  - name: kernelhost
    rules:
      - alert: KernelhostDown
        expr: up{job="kernelhost"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Read `journalctl -u kernelhost`. A revoked or expired token looks the same.

      - alert: KernelhostNotReady
        expr: kernelhost_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot start sessions"
          description: GET /readyz gives the cause.

      - alert: KernelhostRestarting
        expr: changes(kernelhost_start_time_seconds[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"
          description: Read `journalctl -u kernelhost`.

      - alert: KernelhostStateDiskFilling
        expr: predict_linear(kernelhost_state_free_bytes[1h], 4 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The state disk of {{ $labels.instance }} will be full within four hours"
          description: Add space, or lower --retain, --disk or --snapshot-disk.

      - alert: KernelhostRequestsFailing
        expr: |
          sum by (instance) (rate(kernelhost_http_requests_total{code="5xx"}[5m]))
            / sum by (instance) (rate(kernelhost_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests"
          description: The log has each reply's request id and reason.

      - alert: KernelhostCellsLosingKernels
        expr: |
          sum by (instance, tenant)
              (increase(kernelhost_executions_total{status=~"died|out_of_memory"}[15m])) > 5
            and
          sum by (instance, tenant)
              (rate(kernelhost_executions_total{status=~"died|out_of_memory"}[15m]))
            / sum by (instance, tenant) (rate(kernelhost_executions_total[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cells of {{ $labels.tenant }} keep crashing or running out of memory"
          description: /console shows the sessions. The profile may need more --memory.
