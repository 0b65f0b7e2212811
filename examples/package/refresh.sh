#!/bin/sh
# Runs after each install and upgrade.
hook-sync --package example-agent refresh --revision '@VERSION@' || true

# An operator who wants no daemon masks the unit.
systemctl enable hook-sync@example-agent.service || true
if [ -d /run/systemd/system ]; then
	systemctl start hook-sync@example-agent.service || true
fi
