package mounts_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

// traps are the cases that are about the container, or about who looks at it.
var traps = map[string]func(*rig){
	"the image has the usual link": func(r *rig) {
		r.sh(twoVersions)
		pod := r.newPod("current", at("/var/run/agent"))
		r.start(pod, withLink("/var/run", "/run"))
		r.want(pod, "fresh")
		r.sh("ln -sfn v2 current")
		r.want(pod, "stale")
	},
	"the image has a link of its own": func(r *rig) {
		r.sh("touch zone other; ln -s zone localtime")
		pod := r.newPod("localtime", at("/etc/localtime"))
		r.start(pod, withLink("/etc/localtime", "/usr/share/zoneinfo/UTC"))
		r.want(pod, "fresh")
		r.sh("touch new; mv new zone")
		r.want(pod, "stale: the file was replaced")
		r.sh("ln -sfn other localtime")
		r.want(pod, "unknown: cannot be found")
	},
	"another mount is where the usual link would lead": func(r *rig) {
		r.sh("mkdir a b")
		pod := r.newPod("a", at("/var/run/x"))
		container.AddHostPath(pod, r.path("b"), at("/run/x"))
		r.start(pod, withLink("/var/run", "/elsewhere"))
		r.want(pod, "unknown: cannot be found")
	},
	"another mount holds the new folder": func(r *rig) {
		r.sh(twoVersions)
		pod := r.newPod("current", at("/current"))
		container.AddHostPath(pod, r.path("v2"), at("/next"))
		r.start(pod)
		r.sh("ln -sfn v2 current")
		r.want(pod, "stale")
	},
	"the mount point was in a mounted folder, and went with its file": func(r *rig) {
		r.sh("mkdir d; touch d/f")
		pod := r.newPod("d/f", at("/d/f"))
		r.start(pod, func(s *container.Spec) { s.Binds = append([]container.Bind{{From: r.path("d"), To: "/d"}}, s.Binds...) })
		r.sh("touch d/new; mv d/new d/f")
		r.want(pod, "unknown: cannot be found")
	},
	"the process has changed its root": func(r *rig) {
		r.sh("mkdir a b")
		pod := r.newPod("a", at("/data"))
		container.AddHostPath(pod, r.path("b"), at("/jail/data"))
		r.start(pod, func(s *container.Spec) { s.Chroot = "/jail" })
		r.want(pod, "unknown: does not see the mounts")
	},
	"the process sees the host's root": func(r *rig) {
		r.sh("mkdir a")
		pod := r.newPod("a", at(r.path("memory")))
		r.start(pod, func(s *container.Spec) { s.Chroot = container.HostRoot })
		r.want(pod, "unknown: does not see the mounts")
	},
	"a later process has a view of its own": func(r *rig) {
		r.sh("mkdir a b")
		pod := r.newPod("a", at("/data"))
		first := r.start(pod)
		// It even has the lower number, as after the numbers have wrapped around.
		r.check(os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte("1"), 0))
		later := r.start(pod.DeepCopy(), func(s *container.Spec) { s.Binds[0].From = r.path("b") })
		r.check(container.SetCgroup(r.scratch, later.PID, "0::/"+first.ID+"\n"))
		r.want(pod, "fresh")
	},
	"a static pod has another UID on the node": func(r *rig) {
		r.sh(twoVersions)
		pod := r.newPod("current", at("/data"))
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "8d2f0c6a51b94e37a1c0de55f7b3a9e4"}
		r.start(pod)
		r.sh("ln -sfn v2 current")
		r.want(pod, "stale")
		pod.Annotations = nil
		r.want(pod, "unknown")
	},
	"the container has no process": func(r *rig) {
		r.sh(twoVersions)
		pod := r.newPod("current", at("/data"))
		r.start(pod).Stop()
		r.sh("ln -sfn v2 current")
		r.want(pod, "unknown: no process")
	},
	"a label in subPathExpr": func(r *rig) {
		r.sh("mkdir blue green")
		pod := r.newPod(".", corev1.VolumeMount{MountPath: "/data", SubPathExpr: "$(COLOUR)"})
		pod.Labels = map[string]string{"colour": "blue"}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{fromField("COLOUR", "metadata.labels['colour']")}
		r.start(pod, func(s *container.Spec) { s.Binds[0].From = r.path("blue") })
		r.want(pod, "fresh")
		r.sh("rmdir blue; mkdir blue")
		r.want(pod, "stale")
		pod.Labels["colour"] = "green"
		r.want(pod, "unknown: may have changed")
		pod.Spec.Containers[0].Env = nil
		r.want(pod, "unknown: cannot be expanded")
	},
	"a link moves in subPathExpr": func(r *rig) {
		r.sh("mkdir -p v1/agent v2/agent; ln -s v1 current")
		pod := r.newPod(".", corev1.VolumeMount{MountPath: "/data", SubPathExpr: "current/$(POD)"})
		pod.Spec.Containers[0].Env = []corev1.EnvVar{fromField("POD", "metadata.name")}
		r.start(pod, func(s *container.Spec) { s.Binds[0].From = r.path("current/agent") })
		r.want(pod, "fresh")
		r.sh("ln -sfn v2 current")
		r.want(pod, "stale")
	},
	"hook-sync has a private folder, as with PrivateTmp": func(r *rig) {
		r.sh("mkdir tmp a b; ln -s ../a tmp/link; mkdir tmp/data")
		for _, name := range []string{"tmp/link", "tmp/data"} {
			pod := r.newPod(name, at("/data"))
			r.start(pod)
			got := r.inspectAfter("mount -t tmpfs private tmp; ln -s ../b tmp/link; ln -s ../b tmp/data", pod)
			if got.Status != mounts.Unknown || !strings.Contains(got.Reason, "not the host's") {
				r.Errorf("%s: %+v", name, got)
			}
		}
		// A folder that is only read-only for us, as with ProtectSystem, is no obstacle.
		pod := r.newPod("a", at("/data"))
		r.start(pod)
		if got := r.inspectAfter("mount --bind -o ro a a", pod); got.Status != mounts.Fresh {
			r.Errorf("%+v", got)
		}
	},
	"the runtime has a private folder": func(r *rig) {
		r.sh("mkdir etc")
		pod := r.newPod("etc", at("/data"))
		terminationFile := fmt.Sprintf("%s/pods/%s/containers/main/1", r.scratch, pod.UID)
		r.sh(fmt.Sprintf("install -D /dev/null %s; install -D /dev/null root/dev/termination-log; mkdir root/data; cp $(command -v busybox) root", terminationFile))
		runtime := exec.Command("unshare", "--mount", "sh", "-ec", `mount -t tmpfs private etc
			unshare --mount sh -ec 'mount --bind etc root/data; mount --bind "$0" root/dev/termination-log
				exec chroot root /busybox sh -c "echo \$\$; read line"' "$0"; exit`, terminationFile)
		runtime.Dir = r.dir
		input, _ := runtime.StdinPipe()
		output, _ := runtime.StdoutPipe()
		r.check(runtime.Start())
		defer func() { _, _ = input.Close(), runtime.Wait() }()
		var pid int
		_, err := fmt.Fscan(output, &pid)
		r.check(err)
		c := container.Container{ID: fmt.Sprintf("%064s", strconv.Itoa(pid))}
		r.check(container.SetCgroup(r.scratch, pid, "0::/"+c.ID+"\n"))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{c.Status("main", time.Now())}
		r.want(pod, "unknown: the container runtime has a view")
	},
}

func TestTrapsGiveNoWrongAnswer(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	for name, test := range traps {
		t.Run(name, func(t *testing.T) { test(newRig(t)) })
	}
}

func at(mountPath string) corev1.VolumeMount { return corev1.VolumeMount{MountPath: mountPath} }

func withLink(link, target string) func(*container.Spec) {
	return func(s *container.Spec) { s.Links = map[string]string{link: target} }
}

const podVariable = "INSPECT_POD"

// TestMain lets inspectAfter use the test binary as an inspector.
func TestMain(m *testing.M) {
	var pod corev1.Pod
	if json.Unmarshal([]byte(os.Getenv(podVariable)), &pod) == nil {
		_ = json.NewEncoder(os.Stdout).Encode(inspect(&pod)[0])
		return
	}
	m.Run()
}

// inspectAfter inspects a pod from a mount namespace in which a script has run.
func (r *rig) inspectAfter(script string, pod *corev1.Pod) (f mounts.Finding) {
	text, err := json.Marshal(pod)
	r.check(err)
	self, err := os.Executable()
	r.check(err)
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", script+`; exec "$0"`, self)
	cmd.Dir, cmd.Env, cmd.Stderr = r.dir, append(os.Environ(), podVariable+"="+string(text)), os.Stderr
	out, err := cmd.Output()
	r.check(err)
	r.check(json.Unmarshal(out, &f))
	return f
}
