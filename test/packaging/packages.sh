#!/bin/bash
# Tests each way to install but the snap, as a new user would, in a scratch
# folder. It needs no root where user namespaces are allowed.
#
#   packages.sh [dist] [image] [deb] [rpm] [example] [go] [install] [completion]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=test/packaging/lib.sh
. test/packaging/lib.sh
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
# Nothing here may find a cluster, a snap or settings of this machine.
unset KUBECONFIG NODE_NAME SNAP "${!KUBERNETES_@}" "${!HOOK_SYNC@}" "${!SNAP_@}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck source=test/packaging/managers.sh
. test/packaging/managers.sh

for tool in busybox dpkg file fish lintian man rpm script systemd-analyze zsh; do
	command -v "$tool" >/dev/null || fail "$tool is missing: .ci/run lists the packages to install"
done

test_dist() {
	local arch deb rpm cpu dist=$work/dist release=(VERSION=1.2.3 SOURCE_DATE_EPOCH=1767225600)
	make --silent dist DIST="$dist" "${release[@]}" >/dev/null
	same "the packages" 4 "$(cd "$dist" && sha256sum -c SHA256SUMS | grep -c OK)"
	for arch in amd64:x86_64:x86-64 arm64:aarch64:aarch64; do
		IFS=: read -r deb rpm cpu <<<"$arch"
		dpkg-deb -x "$dist/hook-sync_1.2.3_$deb.deb" "$work/$deb"
		has "$cpu, version 1 (SYSV), statically linked" file "$work/$deb/usr/bin/hook-sync"
		has "$(sha256sum <"$work/$deb/usr/bin/hook-sync" | cut -c-64)" \
			rpm --dbpath "$work/no-db" -qp --dump "$dist/hook-sync-1.2.3-1.$rpm.rpm"
	done
	has "k8s.io/client-go" cat "$work/amd64/usr/share/doc/hook-sync/copyright"
	passed "deb and rpm for amd64 and arm64: static, with checksums and licences"

	mkdir "$work/elsewhere"
	(umask 077 && git ls-files -zco --exclude-standard | tar --null -T - -c --ignore-failed-read |
		tar -C "$work/elsewhere" -xm --no-same-permissions &&
		TZ=Asia/Tokyo make -C "$work/elsewhere" --silent dist "${release[@]}" >/dev/null)
	same "a second build" "$(<"$dist/SHA256SUMS")" "$(<"$work/elsewhere/dist/SHA256SUMS")"
	passed "the same bytes from another folder, umask and time zone, without git"

	quietly lintian --fail-on error,warning "$dist"/*_amd64.deb
	cp -R /lib/systemd/system/sysinit.target "$work/amd64/usr/lib/systemd/system"
	same "systemd-analyze verify" "" "$(MANPATH=$work/amd64/usr/share/man systemd-analyze verify --root "$work/amd64" hook-sync.service hook-sync@agent.service 2>&1)"
	same "the two units' limits" "$(sed -n '/^ProtectSystem/,$p' packaging/hook-sync.service)" "$(sed -n '/^ProtectSystem/,$p' packaging/hook-sync@.service)"
	passed "lintian and systemd-analyze verify have no complaint"

	make --silent snap DIST="$dist" "${release[@]}" >/dev/null
	has "version: 1.2.3" unsquashfs -cat "$dist"/*.snap meta/snap.yaml
	has "default-hooks/manifest.yaml" unsquashfs -l "$dist"/*.snap
	passed "the snap packs"
}

test_image() (
	export DOCKER_CONFIG=$work/docker HELM_CONFIG_HOME=$work/helm HELM_CACHE_HOME=$work/helm HELM_DATA_HOME=$work/helm
	"$CRANE" registry serve --address 127.0.0.1:0 2>"$work/registry.log" &
	trap 'kill $!' EXIT
	until port=$(grep -oP 'serving on port \K\d+' "$work/registry.log"); do
		kill -0 $! || fail "the registry has ended: $(<"$work/registry.log")"
		sleep 0.1
	done
	image=127.0.0.1:$port/team/hook-sync
	release=(VERSION=1.2.3~rc1+5.gabc SOURCE_DATE_EPOCH=1767225600 IMAGE="$image")
	quietly make image chart push DIST="$work/image" HELM_PUSH_FLAGS=--plain-http "${release[@]}"
	for arch in amd64:x86-64 arm64:aarch64; do
		platform=(--platform "linux/${arch%:*}" "$image:1.2.3-rc1_5.gabc")
		has '"Entrypoint":["/usr/bin/hook-sync"]' "$CRANE" config "${platform[@]}"
		"$CRANE" export "${platform[@]}" - | tar -xO usr/bin/hook-sync >"$work/from-image"
		has "${arch#*:}, version 1 (SYSV), statically linked" file "$work/from-image"
	done
	has "image: \"$image:1.2.3-rc1_5.gabc\"" "$HELM" template --plain-http "oci://${image%/*}/charts/hook-sync" --version 1.2.3-rc1+5.gabc
	passed "the image for amd64 and arm64 is pushed, with a chart that names it"

	(umask 077 && quietly env TZ=Asia/Tokyo make image DIST="$work/image-again" "${release[@]}")
	quietly cmp "$work"/image{,-again}/*.tar
	passed "the same image with another umask and time zone"
)

# does_the_job BINARY ROOT, with the hooks that are embedded in it.
does_the_job() (
	local hook=$2/etc/hook-sync/hooks/reconcile.d/10-pods-restart shipped=$PWD/default-hooks
	mkdir "$2"
	cd /
	has install "$1" --root "$2" refresh --revision 1
	cmp "$shipped/reconcile.d/10-pods-restart" "$hook"
	[[ -x $hook ]] || fail "the embedded hook is not executable"
	echo '# my edit' >>"$hook"
	has keep "$1" --root "$2" refresh --revision 2
	has '# my edit' cat "$hook"
	[[ -e $2/var/lib/hook-sync/restart-pending ]] || fail "a new revision asked for no restart"
)

# versions_rise commits and tags in the current clone, up to v1.2.3.
versions_rise() {
	local step version before=0
	for step in status "tag v1.2.3-rc1" "commit --allow-empty -m next" "tag v1.2.3"; do
		# shellcheck disable=SC2086 # Each step is several words.
		git -c user.name=test -c user.email=test@example.invalid -c commit.gpgSign=false -c tag.gpgSign=false $step >/dev/null
		version=$(packaging/version.sh)
		dpkg --compare-versions "$version" gt "$before" || fail "after git $step, $version is not above $before"
		before=$version
	done
	same "the version at a tag" 1.2.3 "$version"
}

test_go() {
	git clone --quiet --no-tags "file://$PWD" "$work/clone" -c advice.detachedHead=false
	(cd "$work/clone" && versions_rise)
	passed "package versions rise from no tag, through a prerelease, to a release"
	(cd "$work/clone" && GOBIN=$work/gobin go install -buildvcs=true ./cmd/hook-sync)
	rm -rf "$work/clone"
	has "hook-sync v1.2.3 " "$work/gobin/hook-sync" version
	does_the_job "$work/gobin/hook-sync" "$work/go-root"
	passed "go install from a clone: the tag is the version, and the embedded hooks work"
}

prefix=$work/destdir/opt/hs
make_install() { [[ -e $prefix ]] || make --silent install DESTDIR="$work/destdir" PREFIX=/opt/hs; }

test_install() {
	local page
	make_install
	does_the_job "$prefix/bin/hook-sync" "$work/install-root"
	has "ExecStart=/opt/hs/bin/hook-sync" cat "$prefix/lib/systemd/system/hook-sync.service"
	has "--if-pending" man -M "$prefix/share/man" hook-sync pods-restart
	for page in "$prefix"/share/man/man1/*; do
		same "warnings of ${page##*/}" "" "$(MANWIDTH=80 man --warnings -l "$page" 2>&1 >/dev/null)"
	done
	passed "make install: the binary, the unit and the man pages"
}

# completed SHELL LINE prints the line as the shell completes it. bash and zsh
# get a terminal and a Tab; then Ctrl-A puts an echo before the line.
completed() {
	local shell setup
	case $1 in
	fish)
		fish --no-config -c "source $prefix/share/fish/vendor_completions.d/hook-sync.fish; complete -C '$2'" |
			cut -f1 | sed "s|^|${2% *} |"
		return
		;;
	bash) shell='bash --norc -i' setup="XDG_DATA_DIRS=$prefix/share; . /usr/share/bash-completion/bash_completion" ;;
	zsh) shell='zsh -f -i' setup="bindkey -e; fpath+=($prefix/share/zsh/site-functions); autoload compinit; compinit -uD" ;;
	esac
	rm -f "$work/completed"
	printf '%s\n%s\t\001echo >%s \nexit\n' "$setup" "$2" "$work/completed" |
		timeout 120 script -qc "$shell" /dev/null >"$work/terminal"
	cat "$work/completed" || cat -v "$work/terminal"
}

test_completion() (
	local shell id
	make_install
	ship 1 "$work/to-complete"
	mkdir "$work/home"
	cd "$work/home"
	export HOME=$PWD TERM=xterm PATH=$prefix/bin:$PATH HOOK_SYNC_ROOT=$PWD HOOK_SYNC_DEFAULTS=$work/to-complete
	hook-sync sync >/dev/null
	edit etc/hook-sync/hooks
	id=$(hook-sync history -o json | sed -n 's/^ *"id": "\?\([^",]*\).*/\1/p')
	[[ $id ]] || fail "the history has no ID"
	for shell in bash zsh fish; do
		same "$shell, a command" "hook-sync pods restart" "$(completed $shell 'hook-sync pods res')"
		same "$shell, a hook" "hook-sync diff report.d/20-edited" "$(completed $shell 'hook-sync diff report.d/2')"
		same "$shell, an ID" "hook-sync undo $id" "$(completed $shell 'hook-sync undo ')"
		passed "$shell completes commands, hook names and history IDs"
	done
)

run_parts "dist image deb rpm example go install completion" "$@"
