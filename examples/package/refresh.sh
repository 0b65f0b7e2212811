#!/bin/sh
hook-sync --package example-agent refresh --revision '@VERSION@' || true
