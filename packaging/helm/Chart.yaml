apiVersion: v2
name: hook-sync
description: Find the pods that hold a stale hostPath mount, and restart them if asked
type: application
# "make chart" sets both versions.
version: 0.0.0
appVersion: 0.0.0
