package status_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/hook-sync/hook-sync/test/lab"
)

// parse gives each sample by its name and label values, as Prometheus reads them.
func (n *node) parse(file io.Reader) map[string]float64 {
	n.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(file)
	n.check(err)
	manual, err := os.ReadFile("../../docs/reference/metrics.md")
	n.check(err)
	samples := map[string]float64{}
	for name, family := range families {
		if family.GetHelp() == "" || !strings.Contains(string(manual), "`"+name) {
			n.Errorf("%s has no help, or is not in metrics.md", name)
		}
		for _, metric := range family.GetMetric() {
			key := strings.TrimPrefix(name, "hook_sync_")
			for _, label := range metric.GetLabel() {
				key += " " + label.GetValue()
			}
			if _, repeated := samples[key]; repeated {
				n.Errorf("%s repeats", key)
			}
			samples[key] = metric.GetGauge().GetValue()
		}
	}
	return samples
}

func (n *node) openMetrics() *os.File {
	n.Helper()
	file, err := os.Open(n.MetricsFile)
	n.check(err)
	n.Cleanup(func() { _ = file.Close() })
	return file
}

func TestPrometheusReadsTheMetrics(t *testing.T) {
	n := newNode(t)
	n.check(n.pass(0)...)
	earlier := n.openMetrics()

	const odd = `x.d/a"} 1\`
	n.Revision = "1\n\"\xff\x1b[2J\u009b"
	long := "x.d/" + strings.Repeat("y", 230)
	for _, hook := range []string{odd, long + "1", long + "2"} {
		n.conflict(hook)
	}
	n.write(n.Marker, "")
	n.write(n.Snap.Data+"/certs/kubelet.crt", string(lab.NewAuthority().Server().Cert))
	n.check(n.pass(0)...)
	got := n.parse(n.openMetrics())
	for key, want := range map[string]float64{`info 1\n"` + "\ufffd" + `\x1b[2J\u009b`: 1, "conflicts": 3, "hook_conflict " + odd: 1, "restart_pending": 1, "restart_stuck": 0} {
		if value, found := got[key]; !found || value != want {
			t.Errorf("want %q = %v in %v", key, want, got)
		}
	}
	if got["serving_certificate_expiry_timestamp_seconds"] <= got["restart_marker_timestamp_seconds"] {
		t.Errorf("the times are wrong in %v", got)
	}

	if old := n.parse(earlier); old["info 1"] != 1 || old["conflicts"] != 0 {
		t.Errorf("the file changed under a reader, to %v", old)
	}
	if left, _ := os.ReadDir(filepath.Dir(n.MetricsFile)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}

	n.check(os.RemoveAll(n.Defaults))
	n.check(n.pass(0)...)
	got = n.parse(n.openMetrics())
	if _, claimed := got["conflicts"]; claimed || got["error"] != 1 {
		t.Errorf("a broken package gives %v", got)
	}
}

func TestTheMetricsReplaceNothingElse(t *testing.T) {
	n := newNode(t)
	hook := filepath.Join(n.Hooks, "x.d/10-a")
	n.check(os.Symlink(hook, n.Root+"/link"), os.Symlink(filepath.Dir(hook), n.Root+"/folder"))
	n.write(n.Root+"/kubelet.conf", "kind: Config\n")
	for _, n.MetricsFile = range []string{hook, n.Root + "/link", n.Root + "/folder/m.prom", n.Root + "/bin", n.Root + "/kubelet.conf"} {
		if failures := n.pass(0); len(failures) != 1 || !strings.Contains(failures[0].Error(), "cannot write the metrics") {
			t.Errorf("%s: got %v", n.MetricsFile, failures)
		}
	}
	text, _ := os.ReadFile(hook)
	if left, _ := os.ReadDir(filepath.Dir(hook)); len(left) != 1 || string(text) != "#!/bin/sh\n" {
		t.Errorf("the event folder holds %v, and the hook %q", left, text)
	}
}

func TestTheMetricsReplaceEarlierOnes(t *testing.T) {
	n := newNode(t)
	for name, earlier := range map[string]string{"m.prom": "junk", "m.txt": "# HELP hook_sync_info Earlier.\n", "empty": ""} {
		n.MetricsFile = filepath.Join(n.Root, name)
		n.write(n.MetricsFile, earlier)
		n.check(n.pass(0)...)
		if got := n.parse(n.openMetrics()); got["info 1"] != 1 {
			t.Errorf("%s holds %v", name, got)
		}
	}
}
