#!/bin/sh
# Runs after the files have gone. The next package to report takes this one's
# report off the Node. hook-sync's own daemon would do so too, but it may be off.
case $1 in
remove | 0) hook-sync refresh >/dev/null || true ;;
esac
