# Upgrades a package that ships hooks, one node at a time. It stops at the first
# node that has a conflict, a failed hook, or a pod that does not come back.
#
#   ansible-playbook -i INVENTORY upgrade.yaml -e package=NAME [--check]
#
# For a snap, use your own first task, and set hook_sync to its command, such as
# [hook-sync, --snap, microk8s].
- name: Upgrade one node at a time
  hosts: all
  serial: 1
  max_fail_percentage: 0
  become: true
  gather_facts: false
  vars:
    hook_sync_command: "{{ hook_sync | default(['hook-sync', '--package', package]) }}"
    refresh_command: "{{ hook_sync_command + ['refresh', '--strict', '-o', 'json'] }}"
  tasks:
    - name: Upgrade the package
      ansible.builtin.package:
        name: "{{ package }}"
        state: latest
        # Without this, "latest" is the latest that the node had heard of.
        update_cache: true
      tags: package

    # Exit status 75 means that the restart is not complete yet.
    - name: Update the hooks and restart stale pods
      ansible.builtin.command:
        argv: "{{ refresh_command + (['--dry-run'] if ansible_check_mode else []) }}"
      check_mode: false
      register: refresh
      changed_when: refresh.rc != 2 and (refresh.stdout | from_json).changed
      failed_when: refresh.rc not in [0, 75]

    - name: Wait until the restart is complete
      ansible.builtin.command:
        argv: "{{ refresh_command }}"
      when: refresh.rc == 75 and not ansible_check_mode
      register: retry
      changed_when: retry.rc != 2 and (retry.stdout | from_json).changed
      until: retry.rc != 75
      retries: "{{ restart_retries | default(10) }}"
      delay: "{{ restart_delay | default(15) }}"
