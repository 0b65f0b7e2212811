#!/bin/sh
# Makes the expected results in testdata again, from the released commits, and checks
# that each release passes its tests. Run it after changing what a script records. It
# needs a clone with those commits, and strace to kill a sync halfway.
set -eu
cd "$(dirname "$0")"
export CGO_ENABLED=0 GOFLAGS=-trimpath

trees=$(mktemp -d)
trap 'rm -rf "$trees"' EXIT

# record COMMIT TEST_FLAG...
record() {
	tree=$trees/$1
	mkdir "$tree"
	git -C ../.. archive "$1" | tar -x -C "$tree"
	shift
	go test -count=1 . "$@" -source "$tree" -record
	go test -count=1 . "$@" -source "$tree"
}

rm -f testdata/reports/* testdata/state/*
record 23ef595 -skip SecondRelease
record 5fbc6b3 -run SecondRelease
