#!/bin/bash
# Installs the benchmark's peers if they are missing, and runs it.
set -euo pipefail

missing=()
for pair in rpmbuild:rpm dpkg-deb:dpkg rsync:rsync strace:strace time:time busybox:busybox-static; do
	type -P "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if ((${#missing[@]})); then
	as_root=(env DEBIAN_FRONTEND=noninteractive)
	((EUID == 0)) || as_root=(sudo "${as_root[@]}")
	type -P apt-get >/dev/null || { echo "bench: install ${missing[*]}" >&2 && exit 2; }
	"${as_root[@]}" apt-get update -qq || true
	"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
fi

# The release of the lab's API server. A kubectl on the PATH may be a slow wrapper.
kubectl=$TOOLS/kubectl-1.34.3
if [[ ! -x $kubectl/bin/kubectl ]] && conda=$(type -P micromamba mamba conda | head -n 1; true) && [[ $conda ]]; then
	"$conda" create --quiet --yes --prefix "$kubectl" --override-channels --channel conda-forge kubernetes-client=1.34.3 >&2
fi
PATH=$kubectl/bin:$PATH
type -P kubectl >/dev/null || { echo "bench: install kubectl, or micromamba to fetch it" >&2 && exit 2; }

exec go run ./test/bench "$@"
