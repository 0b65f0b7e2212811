#!/bin/sh
# Prints a version that dpkg, rpm and snapd all accept, and that the first two
# sort in the order of the commits.
#
#   at the tag v1.2.0       1.2.0
#   at the tag v1.2.0-rc1   1.2.0~rc1
#   5 commits later         1.2.0+5.g1a2b3c4
#   no tag, 80 commits      0.0.0+80.g1a2b3c4
#   no git                  0.0.0
set -eu
if [ ! -e .git ] || ! commit=$(git rev-parse --short=7 HEAD 2>/dev/null); then
	echo 0.0.0
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || tag=
version=$(echo "${tag:-v0.0.0}" | sed 's/^v//; s/-/~/g')
since=$(git rev-list --count "${tag:+$tag..}HEAD")
[ "$since" = 0 ] || version=$version+$since.g$commit
git diff --quiet HEAD || version=$version+dirty
echo "$version"
