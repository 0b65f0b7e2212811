# Alert rules for the metrics that hook-sync writes with --metrics-file.
# Add this file to rule_files in Prometheus's config.
groups:
  - name: hook-sync
    rules:
      - alert: HookSyncError
        expr: hook_sync_error == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "hook-sync on {{ $labels.instance }} has a bad config, or cannot compare its hooks"
          action: Run "hook-sync status{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.

      - alert: HookSyncHookFailed
        expr: hook_sync_hook_failed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The hook {{ $labels.hook }} has failed on {{ $labels.instance }}"
          action: Run "hook-sync doctor{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.

      - alert: HookSyncConflict
        expr: hook_sync_hook_conflict == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The edited hook {{ $labels.hook }} on {{ $labels.instance }} lacks a change from its package"
          action: Run "hook-sync status{{ with $labels.package }} --package {{ . }}{{ end }}" on the node, for the ways to resolve it.

      - alert: HookSyncEditOverwritten
        expr: hook_sync_edits_overwritten > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An edit on {{ $labels.instance }} was overwritten, and is saved but not restored"
          action: Run "hook-sync status{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.

      - alert: HookSyncRestartStuck
        expr: hook_sync_restart_stuck == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The restart of pods on {{ $labels.instance }} is stuck"
          action: Run "hook-sync doctor{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.

      - alert: HookSyncReplacementNotReady
        expr: hook_sync_replacements_not_ready > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A restarted pod on {{ $labels.instance }} has not come back"
          action: Run "hook-sync status{{ with $labels.package }} --package {{ . }}{{ end }}" on the node. The upgrade may be bad.

      - alert: HookSyncStaleMount
        expr: hook_sync_stale_pods > 0 unless hook_sync_restart_pending == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A pod on {{ $labels.instance }} holds a stale mount"
          action: Run "hook-sync pods stale{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.

      - alert: HookSyncServingCertificateExpiring
        expr: hook_sync_serving_certificate_expiry_timestamp_seconds - time() < 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The kubelet's serving certificate on {{ $labels.instance }} expires within a day"
          action: Run "hook-sync doctor{{ with $labels.package }} --package {{ . }}{{ end }}" on the node.
