#!/bin/bash
# Prints the licence and notices of everything that is linked into the binary.
set -euo pipefail
shopt -s nullglob nocaseglob

# notices NAME DIR
notices() {
	local file files=("$2"/{LICENSE,LICENCE,COPYING,NOTICE,PATENTS}*)
	((${#files[@]})) || { echo "licences.sh: $1 has no licence file in $2" >&2 && exit 2; }
	for file in "${files[@]}"; do
		printf '\n==== %s: %s\n\n' "$1" "${file##*/}"
		cat "$file"
	done
}

cat <<'TEXT'
hook-sync states no licence of its own. Its binary includes the software below,
under the terms given with each. Debian also keeps the Apache License in
/usr/share/common-licenses/Apache-2.0.
TEXT
# Some distributions strip GOROOT of its licence. The golang.org/x modules, of
# which the binary has several, carry the same text.
notices "The Go standard library" "$(go list -m -f '{{.Dir}}' golang.org/x/sys)"
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/hook-sync |
	LC_ALL=C sort -u | while read -r path version dir; do
	notices "$path $version" "$dir"
done
