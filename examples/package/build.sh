#!/bin/sh
# Builds the example's deb and rpm into DIR.
#
#   build.sh VERSION DIR
set -eu
VERSION=${1:?give a version}
mkdir -p "${2:?give a folder}"
out=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$(dirname "$0")/." "$work"
cd "$work"
chmod -R u=rwX,go=rX .

sed -i "s/@VERSION@/$VERSION/" refresh.sh
hook-sync manifest generate default-hooks --version "$VERSION" --host-path /opt/example-agent
for format in deb rpm; do
	VERSION=$VERSION nfpm package --packager "$format" --target "$out/"
done
