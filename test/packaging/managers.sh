#!/bin/bash
# The life of the package under real dpkg and rpm, which run its scripts in a
# chroot that holds busybox and nothing else. packages.sh sets $work.
: "${work?}"

as_root() { if ((EUID == 0)); then "$@"; else unshare --map-root-user "$@"; fi; }

make_releases() {
	local n
	[[ ! -e $work/releases ]] || return 0
	for n in 1 2; do
		ship $n "$work/shipped-$n"
		make --silent dist DIST="$work/releases/$n" ARCHES="$(go env GOARCH)" VERSION=$n.0.0 SHIPPED="$work/shipped-$n" >/dev/null
	done
}

make_root() {
	mkdir -p "$1"/{bin,dev,tmp,var/tmp,var/lib/dpkg}
	cp "$(command -v busybox)" "$1/bin/sh"
	: >"$1/dev/null"
}

# life FORMAT uses FORMAT_put N, FORMAT_configs and FORMAT_remove on $root.
life() {
	local hooks=$root/etc/hook-sync/hooks
	make_releases
	make_root "$root"
	has install "$1_put" 1
	has "hook-sync v1.0.0" "$root/usr/bin/hook-sync" version
	"$root/usr/bin/hook-sync" --root "$root" status --check >/dev/null
	post_refresh_ran "" "$hooks"
	same "config files" "" "$("$1_configs")"
	passed "$1: install puts the hooks in place, and none is a config file"

	edit "$hooks"
	has conflict "$1_put" 2
	at_release 2 "$hooks"
	post_refresh_ran "2" "$hooks"
	[[ -e $root/var/lib/hook-sync/restart-pending ]] || fail "the upgrade asked for no restart"
	passed "$1: an upgrade updates one hook, retires one, and succeeds with a conflict"

	has update "$1_put" 1
	at_release 1 "$hooks"
	post_refresh_ran "2 1" "$hooks"
	passed "$1: a downgrade takes the hooks back, and keeps the edit"

	# A file in place of the state folder makes refresh exit 2.
	mv "$root/var/lib/hook-sync" "$root/state"
	touch "$root/var/lib/hook-sync"
	has "the hooks are not updated" "$1_put" 2
	at_release 1 "$hooks"
	rm "$root/var/lib/hook-sync"
	mv "$root/state" "$root/var/lib/hook-sync"
	passed "$1: a failed refresh is reported, and does not fail the upgrade"

	# Leave one edit in place, and one in the history alone.
	echo '# only in the history' >>"$hooks/report.d/10-plain"
	quietly "$root/usr/bin/hook-sync" --root "$root" resolve report.d/10-plain --take-default
	has "/var/lib/hook-sync" "$1_remove"
	[[ ! -e $root/usr/bin/hook-sync && ! -e $root/usr/share/hook-sync ]] || fail "the package's files are still there"
	has "my edit" cat "$hooks/report.d/20-edited"
	quietly grep -r "only in the history" "$root/var/lib/hook-sync"
	passed "$1: removal leaves the edits and the history"

	has conflict "$1_put" 2
	at_release 2 "$hooks"
	passed "$1: a later install carries on from there"
}

in_dpkg() { as_root dpkg --root "$root" --log /dev/null "$@"; }
deb_put() { in_dpkg --install "$work/releases/$1"/*.deb; }
deb_configs() { in_dpkg --status hook-sync | sed -n '/^Conffiles/p'; }
deb_remove() { in_dpkg --remove hook-sync && in_dpkg --purge hook-sync; }

test_deb() {
	local root=$work/deb-root
	life deb

	root=$work/chrootless-root
	make_root "$root"
	has install in_dpkg --force-script-chrootless --install "$work/releases/1"/*.deb
	has "10-plain 1" "$root/etc/hook-sync/hooks/report.d/10-plain"
	passed "deb: scripts that run without a chroot honour DPKG_ROOT"
}

# The chroot's /bin/sh is in no package, hence --nodeps.
in_rpm() { as_root rpm --root "$root" --dbpath /var/lib/rpm "$@"; }
rpm_put() { in_rpm --upgrade --oldpackage --nodeps "$work/releases/$1"/*.rpm; }
rpm_configs() { in_rpm --query --configfiles hook-sync; }
rpm_remove() { in_rpm --erase hook-sync; }

test_rpm() {
	local root=$work/rpm-root
	life rpm
}

# The example's life needs a cluster, so a Go test drives it.
test_example() {
	make_releases
	make_examples "$work/releases"
	RELEASES=$work/releases go test -count=1 -tags packages -run ExamplePackage ./test/e2e
	passed "the example, as a deb and an rpm: an edit is kept, a fix arrives, and its pod restarts once"
}
