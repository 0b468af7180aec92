# Example Prometheus alerts. Name this file under rule_files, and scrape the
# status port in a job called "tidemark". Each code and its fix are in
# docs/troubleshooting.md.
groups:
  - name: tidemark
    rules:
      # A site that Prometheus reaches over the uplink is also unreachable in every outage.
      - alert: TidemarkUnreachable
        expr: up{job="tidemark"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer: it is stopped, stuck or cut off"

      # A full buffer or disk, a failing disk, evictions, a lost subscription.
      - alert: TidemarkDataAtRisk
        expr: tidemark_warning{severity="critical"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is losing data or is about to: {{ $labels.code }}"

      - alert: TidemarkBufferFilling
        expr: tidemark_warning{code="buffer_filling", severity="warning"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The buffer of {{ $labels.instance }} will be full within a day"

      # A short outage is what the buffer is for, so this goes by the backlog's age.
      - alert: TidemarkBacklogOld
        expr: tidemark_uplink_oldest_age_seconds > 3600 + tidemark_uplink_linger_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Uplink {{ $labels.uplink }} of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"

      - alert: TidemarkReadingsDropped
        expr: increase(tidemark_uplink_dropped_readings_total[1h]) > 0 or increase(tidemark_lost_messages_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} dropped readings in the last hour: {{ $labels.reason }}"

      - alert: TidemarkClockUnverified
        expr: tidemark_clock_verified == 0 or tidemark_clock_error_seconds > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no time from NTP"

      - alert: TidemarkDeviceClocksWrong
        expr: tidemark_devices_with_wrong_clocks > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} devices at {{ $labels.instance }} have wrong clocks"

      - alert: TidemarkDevicesSilent
        expr: tidemark_silent_devices > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} devices at {{ $labels.instance }} have stopped reporting"

      # From a collector, which sees the sites that Prometheus cannot reach.
      - alert: TidemarkGatewaysSilent
        expr: tidemark_fleet_silent_gateways > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} gateways have sent nothing to {{ $labels.instance }} for an hour"

      # A site's own warnings, by way of its health records. Its fix is in `tidemark status` on the collector.
      - alert: TidemarkSiteDataAtRisk
        expr: tidemark_site_warning{severity="critical"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Site {{ $labels.gateway }} is losing data or is about to: {{ $labels.code }}"

      - alert: TidemarkSiteWarning
        expr: tidemark_site_warning{severity="warning", code!="device_silent"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Site {{ $labels.gateway }} reports {{ $labels.code }}"

      - alert: TidemarkSiteDevicesSilent
        expr: tidemark_site_silent_devices > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} devices at site {{ $labels.gateway }} have stopped reporting"

      # Records that the collector cannot get back, or a stick that is overdue. `tidemark audit` names the sites.
      - alert: TidemarkRecordsMissing
        expr: tidemark_warning{code=~"records_missing|records_lost|records_carried", severity="warning"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not have all that its sites sent: {{ $labels.code }}"

      # Health comes hourly, so one that a broker has dropped mends by itself.
      - alert: TidemarkSiteHealthOld
        expr: tidemark_site_health_old == 1 unless tidemark_site_silent == 1
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Site {{ $labels.gateway }} sends records, but no health"
