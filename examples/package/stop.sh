#!/bin/sh
# Runs before the files go. dpkg says "remove", and rpm "0", unless it is an upgrade.
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl stop hook-sync@example-agent.service || true
	fi
	systemctl disable hook-sync@example-agent.service || true
	;;
esac
