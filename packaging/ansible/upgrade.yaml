# Upgrades a package that ships hooks, one node at a time. It stops at the first
# node that has a conflict, a failed hook, or a pod that does not come back.
#
#   ansible-playbook -i INVENTORY upgrade.yaml -e package=NAME [-e edits=DIR] [--check]
#
# DIR is a folder from "hook-sync edits export", on this machine. To apply it without
# upgrading, add "--tags edits". "-e force_edits=true" replaces a node's own edits.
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

    - name: Apply the site's edits
      when: edits is defined
      tags: edits
      # Check mode needs the folder on the node too. It is gone again afterwards.
      check_mode: false
      block:
        - name: Make a private folder
          ansible.builtin.tempfile:
            state: directory
          register: edits_copy
          changed_when: false

        # The folder may be a repository, whose history the nodes do not need.
        - name: Copy the edits
          ansible.builtin.copy:
            src: "{{ edits | realpath }}/{{ item }}"
            dest: "{{ edits_copy.path }}/"
            mode: "0600"
          loop: [edits.yaml, hooks]
          when: item == 'edits.yaml' or ((edits | realpath) ~ '/hooks') is exists
          changed_when: false
          diff: false

        - name: Make the hooks match
          ansible.builtin.command:
            argv: >-
              {{ hook_sync_command + ['edits', 'apply', edits_copy.path, '-o', 'json']
                 + (['--force'] if force_edits | default(false) | bool else [])
                 + (['--dry-run'] if ansible_check_mode else []) }}
          register: applied
          changed_when: applied.rc != 2 and (applied.stdout | from_json).changed
          failed_when: applied.rc != 0 or (applied.stdout | from_json).hooks | selectattr('conflict', 'defined') | list | length > 0
      always:
        - name: Remove the copy
          ansible.builtin.file:
            path: "{{ edits_copy.path }}"
            state: absent
          when: edits_copy.path is defined
          changed_when: false

    # Exit status 75 means that the restart is not complete yet.
    - name: Update the hooks and restart the pods that need it
      ansible.builtin.command:
        argv: "{{ refresh_command + (['--dry-run'] if ansible_check_mode else []) }}"
      check_mode: false
      register: refresh
      changed_when: refresh.rc != 2 and (refresh.stdout | from_json).changed
      # In check mode the edits are not in place, so it still finds the conflicts that they resolve.
      failed_when:
        - refresh.rc not in [0, 75]
        - >-
          not (ansible_check_mode and applied is changed and refresh.rc == 1
               and (refresh.stdout | from_json).keys() | intersect(['failedHooks', 'failures']) | length == 0)

    - name: Wait until the restart is complete
      ansible.builtin.command:
        argv: "{{ refresh_command }}"
      when: refresh.rc == 75 and not ansible_check_mode
      register: retry
      changed_when: retry.rc != 2 and (retry.stdout | from_json).changed
      until: retry.rc != 75
      retries: "{{ restart_retries | default(10) }}"
      delay: "{{ restart_delay | default(15) }}"
