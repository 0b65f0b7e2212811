package e2e_test

import (
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// script runs a shell script inside the snap, as MicroK8s's own runner would,
// with scripts/kill-host-pods.py a link to the binary.
func (w *world) script(text string) *command {
	w.Helper()
	link := w.mount("1/scripts/kill-host-pods.py")
	w.check(os.RemoveAll(link))
	w.check(os.MkdirAll(w.mount("1/scripts"), 0o755))
	w.check(os.Symlink(binary, link))
	c := w.command("-c", text)
	c.Path = "/bin/sh"
	c.Env = []string{
		"PATH=" + w.mount("1/scripts") + ":/usr/bin:/bin", "HOOK_SYNC_ROOT=" + w.root,
		"SNAP=" + w.mount("1"), "SNAP_DATA=" + w.data("1"), "SNAP_COMMON=" + w.data("common"), "SNAP_REVISION=1",
	}
	return c.start().wantExit(0)
}

func TestKillHostPodsServesTheHooksOfEveryRelease(t *testing.T) {
	for name, selector := range map[string]string{
		"no node selector":    "",
		"upper-case hostname": "--field-selector spec.nodeName=UPPER",
		"another node":        "--field-selector=status.phase!=Unknown,spec.nodeName=other",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pod("stale")
			w.pod("second-volume", withEmptyDir, func(p *corev1.Pod) { p.Spec.Volumes[0], p.Spec.Volumes[1] = p.Spec.Volumes[1], p.Spec.Volumes[0] })
			w.pod("fresh", startedAgo(0))
			w.pod("bare", bare)
			w.pod("pending", pending)
			w.pod("finished", finishedAgo(corev1.PodFailed, time.Hour))
			w.pod("mirror", annotated(corev1.MirrorPodAnnotationKey, "hash"))
			w.pod("other-snap", mounting(w.data()+"-other/current"))
			w.budget("strict", "stale")
			w.setMarker()
			arguments := " --with-snap-data-mounts --with-owner -- -A " + strings.ReplaceAll(selector, "UPPER", strings.ToUpper(w.name))

			w.script("kill-host-pods.py --dry-run" + arguments).wantSaid("2 pods to delete")
			if w.writes() > 0 {
				t.Errorf("a dry run sent %v", w.proxy.Requests())
			}
			w.script("kill-host-pods.py" + arguments + ` && rm "$SNAP_DATA/var/lock/snapdata-mounts-need-reload"`)
			w.wantLeft(w.name, "fresh", "bare", "pending", "finished", "mirror", "other-snap")
			w.wantMarker(false)

			// With no marker there is no round, and age does not count.
			w.script("kill-host-pods.py --with-snap-data-mounts -- --all-namespaces=true")
			w.wantLeft(w.name, "pending", "finished", "mirror", "other-snap")
		})
	}
}

func TestKillHostPodsDefaultsToKubectlsNamespace(t *testing.T) {
	w := newWorld(t)
	w.addNamespace(w.name + "-b")
	w.pod("in-default", inNamespace("default"), mounting("/elsewhere"))
	w.pod("in-context")
	w.pod("calico", inNamespace(w.name+"-b"))
	w.pod("dns", inNamespace(w.name+"-b"))
	w.script("kill-host-pods.py")
	w.wantLeft(w.name, "in-context", "calico", "dns")

	config, err := clientcmd.LoadFromFile(w.kubeconfig())
	w.check(err)
	config.Contexts[config.CurrentContext].Namespace = w.name
	w.check(clientcmd.WriteToFile(*config, w.kubeconfig()))
	w.script("kill-host-pods.py")
	w.script("kill-host-pods.py -- -n " + w.name + "-b -lapp=calico")
	w.wantLeft(w.name, "dns")
}
