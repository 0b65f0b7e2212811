#!/bin/bash
# Builds the image for each ARCH, as one OCI archive. It is run by "make image",
# which sets the variables.
#
#   image.sh FILE ARCH...
set -euo pipefail
umask 022
file=$1
shift
work=$(mktemp -d)

# crane can change an image only in a registry, so it gets one of its own, in memory.
"$CRANE" registry serve --address 127.0.0.1:0 2>"$work/log" &
registry=$!
trap 'kill $registry; rm -rf "$work"' EXIT
until port=$(grep -oP 'serving on port \K\d+' "$work/log"); do
	kill -0 $registry || { cat "$work/log" >&2 && exit 2; }
	sleep 0.1
done
image=127.0.0.1:$port/hook-sync

crane() { "$CRANE" "$@" >"$work/out" 2>&1 || { cat "$work/out" >&2 && exit 2; }; }

# pack FILE DIR NAME... gives the same bytes for the same files.
pack() { tar --create --file "$1" --directory "$2" --format=ustar --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner "${@:3}"; }

manifests=()
for arch; do
	root=$work/$arch
	"$MAKE" --silent --no-print-directory binary BINARY="$root/usr/bin/hook-sync" ARCH="$arch"
	GOOS=linux GOARCH=$arch packaging/licences.sh | install -D -m 644 /dev/stdin "$root/usr/share/doc/hook-sync/copyright"
	pack "$root.tar" "$root" usr
	crane append --oci-empty-base --new_layer "$root.tar" --new_tag "$image:$arch"
	# After --host-root, the kubelet's credential plugin is looked for in this PATH on the host.
	crane mutate "$image:$arch" --set-platform "linux/$arch" --entrypoint /usr/bin/hook-sync \
		--env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
		--label "org.opencontainers.image.version=$VERSION"
	manifests+=(--manifest "$image:$arch")
done
crane index append "${manifests[@]}" --tag "$image:all"
crane pull --format oci "$image:all" "$work/layout"
find "$work/layout" -type f -exec chmod 644 {} +
pack "$file" "$work/layout" oci-layout index.json blobs
