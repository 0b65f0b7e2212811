#!/bin/bash
# Builds the deb and rpm packages of each ARCH into DIR, with SHA256SUMS. It is
# run by "make dist", which sets the variables.
#
#   dist.sh DIR ARCH...
set -euo pipefail
umask 022
mkdir -p "$1"
dist=$(realpath "$1")
shift
source=$PWD/packaging
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/out"
cp -R "$source/deb" "$source/rpm" "$work"
sed -i "s/@VERSION@/$VERSION/" "$work"/{deb,rpm}/*
gzip -9n >"$work/deb/changelog.gz" <<TEXT
hook-sync ($VERSION) unstable; urgency=medium

  * Release $VERSION. The git history lists the changes.

 -- $MAINTAINER  $(date -u -R -d "@$SOURCE_DATE_EPOCH")
TEXT

for arch; do
	rm -rf "${work:?}/usr"
	"$MAKE" --silent --no-print-directory package-files DESTDIR="$work" PREFIX=/usr ARCH="$arch"
	find "$work" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	for format in deb rpm; do
		(cd "$work" && ARCH=$arch "$NFPM" package --config "$source/nfpm.yaml" --packager "$format" --target out/ >/dev/null)
	done
done
(cd "$work/out" && cp -- * "$dist" && LC_ALL=C sha256sum -- *) | tee "$dist/SHA256SUMS"
