package kube_test

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hook-sync/hook-sync/internal/kube"
)

func snapVariables(name string) string {
	return map[string]string{"SNAP_DATA": "/var/snap/k/7"}[name]
}

func TestArgsAreReadAsPeopleWriteThem(t *testing.T) {
	override := map[string]string{"hostname-override": "n1"}
	for text, want := range map[string]map[string]string{
		"--hostname-override=n1\n":                           override,
		"--hostname-override n1":                             override,
		"--hostname-override\tn1  \n":                        override,
		"--hostname-override\nn1\n":                          override,
		"\ufeff--hostname-override=n1\r\n":                   override,
		"  --hostname-override=\"n1\"\r\n":                   override,
		"--hostname_override 'n1' # the short name":          override,
		"--hostname-override=old\n--hostname-override=n1":    override,
		"--hostname-override=n1\n#--hostname-override=old":   override,
		"# don't edit\n--hostname-override=n1 \\\n":          override,
		`KUBELET_KUBEADM_ARGS="--hostname-override=n1"`:      override,
		"--fail-swap-on\n--v 2":                              {"fail-swap-on": "", "v": "2"},
		"--cert-dir=${SNAP_DATA}/certs --root-dir=$UNSET/x":  {"cert-dir": "/var/snap/k/7/certs", "root-dir": "${UNSET}/x"},
		`--eviction-hard="memory.available<1Mi, nodefs<1Gi"`: {"eviction-hard": "memory.available<1Mi, nodefs<1Gi"},
		`KUBELET_ARGS="--eviction-hard=nodefs<1Gi --v=2"`:    {"eviction-hard": "nodefs<1Gi", "v": "2"},
		"KUBELET_ARGS=\"--v=2 \\\n  --node-ip=::1\"\n":       {"v": "2", "node-ip": "::1"},
		"KUBELET_EXTRA_ARGS=--v=2 --node-ip ::1":             {"v": "2", "node-ip": "::1"},
		`export NODEADM_KUBELET_ARGS="--v=2 --node-ip=::1"`:  {"v": "2", "node-ip": "::1"},
		`KUBELET_ARGS="--root-dir=\"/a b\" --v=2"`:           {"root-dir": "/a b", "v": "2"},
		"KUBELET_EXTRA_ARGS=\nPATH=/bin":                     {},
		"":                                                   {},
	} {
		if got := kube.ParseArgs(text, snapVariables); !maps.Equal(got, want) {
			t.Errorf("ParseArgs(%q) = %q, want %q", text, got, want)
		}
	}
}

// Whatever comes before it, a flag on the last line has the value that was quoted there.
func FuzzParseArgs(f *testing.F) {
	f.Add("--hostname-override", "node-1")
	f.Add("--a='open\r\n\\", `two "words" # and more`)
	f.Add("\ufeffKUBELET_ARGS=\"--x ${", "--dashes")
	f.Fuzz(func(t *testing.T, before, value string) {
		flags := kube.ParseArgs(before+"\n--last='"+value+"'\n", snapVariables)
		if utf8.ValidString(value) && !strings.ContainsAny(value, "'$\n") && flags["last"] != value {
			t.Errorf("got %q, want %q", flags["last"], value)
		}
	})
}
