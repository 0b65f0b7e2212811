# Run with: promtool test rules alerts_test.yaml
# In each test, the node "bad" has the trouble throughout. The node "brief" has it
# for five minutes, and must not cause an alert.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'hook_sync_error{instance="bad"}', values: 1x70}
      - {series: 'hook_sync_error{instance="brief"}', values: 1x5 0x65}
    alert_rule_test:
      - {alertname: HookSyncError, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncError
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: hook-sync on bad has a bad config, or cannot compare its hooks
              action: Run "hook-sync status" on the node.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_hook_failed{instance="bad", hook="a.d/10-x"}', values: 1x70}
      - {series: 'hook_sync_hook_failed{instance="brief", hook="a.d/10-x"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: HookSyncHookFailed, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncHookFailed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, hook: a.d/10-x}
            exp_annotations:
              summary: The hook a.d/10-x has failed on bad
              action: Run "hook-sync doctor" on the node.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_hook_conflict{instance="bad", hook="a.d/10-x"}', values: 1x70}
      - {series: 'hook_sync_hook_conflict{instance="brief", hook="a.d/10-x"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: HookSyncConflict, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncConflict
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, hook: a.d/10-x}
            exp_annotations:
              summary: The edited hook a.d/10-x on bad lacks a change from its package
              action: Run "hook-sync status" on the node, for the ways to resolve it.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_edits_overwritten{instance="bad"}', values: 1x70}
      - {series: 'hook_sync_edits_overwritten{instance="brief"}', values: 1x5 0x65}
    alert_rule_test:
      - {alertname: HookSyncEditOverwritten, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncEditOverwritten
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: An edit on bad was overwritten, and is saved but not restored
              action: Run "hook-sync status" on the node.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_restart_stuck{instance="bad"}', values: 1x70}
      - {series: 'hook_sync_restart_stuck{instance="brief"}', values: 1x5 0x65}
    alert_rule_test:
      - {alertname: HookSyncRestartStuck, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncRestartStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The restart of pods on bad is stuck
              action: Run "hook-sync doctor" on the node.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_replacements_not_ready{instance="bad"}', values: 1x70}
      - {series: 'hook_sync_replacements_not_ready{instance="brief"}', values: 1x5 0x65}
    alert_rule_test:
      - {alertname: HookSyncReplacementNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncReplacementNotReady
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: A restarted pod on bad has not come back
              action: Run "hook-sync status" on the node. The upgrade may be bad.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_stale_pods{instance="bad"}', values: 1x70}
      - {series: 'hook_sync_stale_pods{instance="brief"}', values: 1x5 0x65}
      - {series: 'hook_sync_stale_pods{instance="restarting"}', values: 1x70}
      - {series: 'hook_sync_restart_pending{instance="restarting"}', values: 1x70}
    alert_rule_test:
      - {alertname: HookSyncStaleMount, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncStaleMount
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A pod on bad holds a stale mount
              action: Run "hook-sync pods stale" on the node.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_serving_certificate_expiry_timestamp_seconds{instance="bad"}', values: 80000x70}
      - {series: 'hook_sync_serving_certificate_expiry_timestamp_seconds{instance="brief"}', values: 80000x5 9000000x65}
    alert_rule_test:
      - {alertname: HookSyncServingCertificateExpiring, eval_time: 4m, exp_alerts: []}
      - alertname: HookSyncServingCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The kubelet's serving certificate on bad expires within a day
              action: Run "hook-sync doctor" on the node.
  # The command is for the package that raised the alert.
  - interval: 1m
    input_series:
      - {series: 'hook_sync_restart_stuck{instance="bad", package="agent"}', values: 1x70}
    alert_rule_test:
      - alertname: HookSyncRestartStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, package: agent, severity: warning}
            exp_annotations:
              summary: The restart of pods on bad is stuck
              action: Run "hook-sync doctor --package agent" on the node.
