#!/bin/sh
# Makes the expected results in testdata again, from the released commit, and
# checks that the release passes the tests. Run it after changing what a script
# records. It needs a clone with that commit, and strace to kill a sync halfway.
set -eu
release=23ef595
cd "$(dirname "$0")"

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git -C ../.. archive "$release" | tar -x -C "$tree"

rm -f testdata/reports/* testdata/state/*
export CGO_ENABLED=0 GOFLAGS=-trimpath
go test -count=1 . -source "$tree" -record
go test -count=1 . -source "$tree"
