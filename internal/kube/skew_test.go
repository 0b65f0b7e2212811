package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/report"
)

func TestThePolicy(t *testing.T) {
	for _, c := range []struct {
		kubelet, servers string
		want             report.Status
		words            string
	}{
		{"v1.32.3", "v1.32.3", report.OK, ""},
		{"v1.32.9", "v1.32.0 v1.32.1", report.OK, ""},
		{"v1.29.0", "v1.32.3", report.OK, ""},
		{"v1.28.0", "v1.32.3", report.Fail, "more than 3 minor"},
		{"v1.25.0", "v1.28.0", report.OK, ""},
		{"v1.24.0", "v1.26.0", report.OK, ""},
		{"v1.24.0", "v1.27.0", report.Fail, "more than 2 minor"},
		{"v1.9.0", "v1.10.0", report.OK, ""},
		{"v1.33.0-alpha.1", "v1.32.3", report.Fail, "newer"},
		{"v1.31.4", "v1.31.4 v1.32.3", report.Warn, "differ"},
		{"v1.32.3", "v1.31.4 v1.32.3", report.Fail, "newer"},
		{"v1.28.0", "v1.31.4 v1.32.3", report.Fail, "older"},
		{"v1.30.0", "v1.30.0 v1.32.3", report.Fail, "apart"},
		{"v1.32.0", "v2.32.0", report.Fail, "older"},
		{"v1.31.2-eks-7f9249a", "v1.31.0", report.OK, ""},
		{"v1.31.0", "v1.31.0-gke.1146000 v1.31.2+k3s1 v1.31.2+rke2r1", report.OK, ""},
		{"1.28+", "v1.28.3_vendor.1", report.OK, ""},
		{"v1.32.3\n", "v1.32.3", report.OK, ""},
		{"", "v1.32.3", report.Skip, "not known"},
		{"", "v1.31.4 v1.32.3", report.Warn, "differ"},
		{"x1", "v1.32.3", report.Skip, "x1"},
		{"v1.32.3", "devel", report.Skip, "devel"},
		{"v1.32.3", "", report.Skip, "no API server"},
	} {
		findings := CheckSkew(c.kubelet, strings.Fields(c.servers))
		if report.Worst(findings) != c.want || !strings.Contains(fmt.Sprint(findings), c.words) {
			t.Errorf("kubelet %q with %s: got %s %v, want %s", c.kubelet, c.servers, report.Worst(findings), findings, c.want)
		}
	}
}
