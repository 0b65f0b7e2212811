#!/bin/bash
# What the package tests share, on the host and in the guest.

fail() {
	echo "FAIL $*"
	exit 1
}

passed() { printf 'ok %4d s  %s\n' "$SECONDS" "$*"; }

# same WHAT WANT GOT
same() { [[ $2 == "$3" ]] || fail "$1: want \"$2\", got \"$3\""; }

# has TEXT COMMAND...: the command succeeds, and prints the text.
has() {
	local out
	out=$("${@:2}" 2>&1) || fail "${*:2}: $out"
	[[ $out == *"$1"* ]] || fail "${*:2}: no \"$1\" in: $out"
}

# quietly COMMAND...: the command succeeds. Its output is shown if it does not.
quietly() { has "" "$@"; }

# refused TEXT COMMAND...: the command fails, and prints the text. Lines are
# joined, since snap wraps its errors.
refused() {
	local out
	! out=$("${@:2}" 2>&1) || fail "${*:2}: succeeded: $out"
	[[ $(tr -s ' \n' ' ' <<<"$out") == *"$1"* ]] || fail "${*:2}: no \"$1\" in: $out"
}

# run_parts "ALL" [PART...] calls test_PART for the parts given, or for all.
run_parts() {
	local part
	for part in "${@:2}"; do
		[[ " $1 " == *" $part "* ]] || fail "there is no part \"$part\"; the parts are: $1"
	done
	for part in $1; do
		[[ $# == 1 || " ${*:2} " == *" $part "* ]] || continue
		echo "== $part"
		"test_$part"
	done
}

# ship N DIR writes release N's shipped tree: the real hooks, and some that
# change with every release. Only release 1 has 30-retired.
ship() {
	local name
	cp -R default-hooks "$2"
	mkdir "$2/report.d" "$2/post-refresh.d"
	for name in 10-plain 20-edited 30-retired; do
		[[ $1 != 1 && $name == 30-retired ]] || printf '#!/bin/sh\necho %s %s\n' "$name" "$1" >"$2/report.d/$name"
	done
	# shellcheck disable=SC2016 # The hook expands it.
	printf '#!/bin/sh\necho %s >>"${0%%/*}/../../post-refresh.log"\n' "$1" >"$2/post-refresh.d/10-log"
	chmod 755 "$2"/*.d/*
	go run ./cmd/hook-sync manifest generate "$2" --version "$1.0.0" >/dev/null
}

# make_examples DIR builds versions 1.0.0 and 2.0.0 of the example package into
# DIR/examples. The second changes both hooks.
make_examples() (
	tools=$(mktemp -d)
	trap 'rm -rf "$tools"' EXIT
	go build -o "$tools/hook-sync" ./cmd/hook-sync
	build=(env "PATH=$tools:${NFPM%/*}:$PATH")
	quietly "${build[@]}" examples/package/build.sh 1.0.0 "$1/examples"
	cp -R examples/package "$tools/next"
	echo '# the fix' | tee -a "$tools"/next/default-hooks/*/* >/dev/null
	quietly "${build[@]}" "$tools/next/build.sh" 2.0.0 "$1/examples"
)

edit() { echo 'echo my edit' >>"$1/report.d/20-edited"; }

# at_release N HOOKS: the unedited hooks are release N's, and the edit is whole.
at_release() {
	local names="10-plain 20-edited"
	[[ $1 != 1 ]] || names+=" 30-retired"
	same "the hooks in report.d" "$names" "$(cd "$2/report.d" && shopt -s dotglob && echo *)"
	same "the unedited hook" "10-plain $1" "$("$2/report.d/10-plain")"
	same "the edited hook" $'20-edited 1\nmy edit' "$("$2/report.d/20-edited")"
}

# post_refresh_ran "N..." HOOKS: which releases' post-refresh hooks have run.
post_refresh_ran() {
	local log=$2/../post-refresh.log
	same "runs of post-refresh.d" "$1" "$([[ ! -e $log ]] || xargs <"$log")"
}
