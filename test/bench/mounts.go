package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/container"
	"github.com/hook-sync/hook-sync/test/lab"
)

const (
	podCount, mountsPerPod, processesPerPod = 110, 4, 3
	// targetsVariable names the file that carries the closing table's rows out of the second run.
	targetsVariable = "BENCH_TARGETS"
)

// mounts needs a /proc of its own, so it runs this program again on a host of its own.
func (b *bench) mounts() {
	file := filepath.Join(b.dir, "targets")
	cmd := container.HostCommand(b.ctx, b.binary)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, targetsVariable+"="+file), os.Stdout, os.Stderr
	check(cmd.Run())
	for row := range strings.SplitSeq(string(must(os.ReadFile(file))), "\n") {
		b.targets = append(b.targets, row)
		b.missed = b.missed || strings.HasSuffix(row, "MISSED")
	}
}

func (b *bench) mountsOnOwnHost() {
	c := b.newCluster()
	defer c.lab.Close()
	c.podsWithContainers()

	addProcesses(2000)
	few := c.raceCat("pods stale: 110 pods, 2,000 processes", 41)
	b.target("pods stale among 2,000 processes", few[0].times(few[1]) <= 2 && few[0].mib <= 32,
		"at most twice cat of each cgroup file; 32 MiB", "%.2f times; %.1f MiB", few[0].times(few[1]), few[0].mib)
	c.watchMountsFromPod()
	c.watchMounts()

	addProcesses(20_000)
	many := c.raceCat("pods stale: 110 pods, 20,000 processes", 11)
	b.target("pods stale among 20,000 processes", many[0].times(few[0]) <= 12, "at most 12 times that of 2,000", "%.1f times", many[0].times(few[0]))
}

func (c cluster) hostPath(pod, mount int) string {
	return fmt.Sprintf("%s/data/%d-%d", c.root, pod, mount)
}

func (c cluster) podsWithContainers() {
	check(os.MkdirAll(c.root+"/data", 0o755))
	for i := range podCount {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("agent-", i), Annotations: map[string]string{lab.OwnStatus: "true"}},
			Spec:       corev1.PodSpec{NodeName: c.node.Name, Containers: []corev1.Container{{Name: "agent", Image: "agent"}}},
		}
		for j := range mountsPerPod {
			check(os.WriteFile(c.hostPath(i, j), nil, 0o644))
			container.AddHostPath(pod, c.hostPath(i, j), corev1.VolumeMount{MountPath: fmt.Sprint("/host/", j)})
		}
		check(c.lab.CreatePod(c.ctx, pod))
		spec := container.SpecOf(c.dir, pod)
		spec.Processes = processesPerPod
		status := lab.RunningStatus(pod, time.Now())
		status.ContainerStatuses[0] = must(container.Start(spec)).Status("agent", time.Now())
		check(c.lab.SetPodStatus(c.ctx, pod, status))
	}
}

func cgroupFiles() []string { return must(filepath.Glob("/proc/[0-9]*/cgroup")) }

// addProcesses starts idle processes until there are so many. They end with the host.
func addProcesses(total int) {
	for range total - len(cgroupFiles()) {
		cmd := exec.Command("busybox", "sleep", "100000")
		check(cmd.Start())
		check(cmd.Process.Release())
	}
}

func (c cluster) raceCat(work string, turns int) []figures {
	stale := c.hookSync("pods", "stale", "-o", "json")
	var report struct{ Mounts []struct{ Status string } }
	check(json.Unmarshal(must(c.command(stale...).Output()), &report))
	if fresh := slices.DeleteFunc(report.Mounts, func(m struct{ Status string }) bool { return m.Status != "fresh" }); len(fresh) < podCount*mountsPerPod-3 {
		check(fmt.Errorf("only %d mounts are fresh", len(fresh)))
	}
	return c.race(work, 2, turns, always("hook-sync pods stale", stale[:len(stale)-2]...), always("cat /proc/*/cgroup", append([]string{"cat"}, cgroupFiles()...)...))
}

// watchMounts measures the daemon as it is shipped, with a pass every 5 s.
func (c cluster) watchMounts() {
	const idleTime = time.Minute
	proxy, kubeconfig := c.lab.NewProxy(c.lab.CA.Node(c.node.Name)), c.root+"/proxied.kubeconfig"
	check(c.lab.CA.WriteKubeconfig(kubeconfig, proxy.URL, c.lab.CA.Node(c.node.Name).AuthInfo()))
	daemon := c.command(c.binary, "--root", c.root, "--kubeconfig", kubeconfig, "daemon")
	check(daemon.Start())
	defer func() {
		check(daemon.Process.Signal(syscall.SIGTERM))
		check(daemon.Wait())
	}()
	c.awaitMountsFresh("no container is known")
	<-time.After(10 * time.Second) // Each process is read at the first two checks.

	proxy.Reset(nil)
	before := cpuTime(daemon.Process.Pid)
	<-time.After(idleTime)
	share, requests := 100*float64(cpuTime(daemon.Process.Pid)-before)/float64(idleTime), len(proxy.Requests())
	c.target("the idle daemon, with those pods", share <= 0.5 && requests == 0, "at most 0.5% of a core; no request", "%.2f%%; %d requests", share, requests)

	// Each change comes just after a check, which is the worst moment.
	var longest time.Duration
	for i := range 3 {
		changed := time.Now()
		check(os.Remove(c.hostPath(i, 0)))
		check(os.WriteFile(c.hostPath(i, 0), nil, 0o644))
		c.awaitMountsFresh(fmt.Sprint("default/agent-", i))
		longest = max(longest, time.Since(changed))
	}
	c.target("a replaced path shows on the Node", longest <= 15*time.Second, "within 15 s", "%.1f s", longest.Seconds())
}

// watchMountsFromPod measures the daemon as the chart runs it, with its readiness probe.
func (c cluster) watchMountsFromPod() {
	const probes, probeEvery = 2, 30 * time.Second
	host := filepath.Join(c.dir, "host")
	for _, bind := range [][2]string{{host, host}, {"/proc", host + "/proc"}, {c.root, host + c.root}} {
		check(os.MkdirAll(bind[1], 0o755))
		check(syscall.Mount(bind[0], bind[1], "", syscall.MS_BIND|syscall.MS_REC, ""))
	}
	defer func() { check(syscall.Unmount(host, syscall.MNT_DETACH)) }()
	check(c.lab.CA.WriteKubeconfig(host+"/etc/kubernetes/kubelet.conf", c.lab.API.URL, c.lab.CA.Node(c.node.Name).AuthInfo()))
	daemon := c.command(c.binary, "daemon", "--host-root", host)
	check(daemon.Start())
	defer func() {
		check(daemon.Process.Signal(syscall.SIGTERM))
		check(daemon.Wait())
	}()
	c.awaitMountsFresh("no container is known")
	<-time.After(10 * time.Second) // Each process is read at the first two checks.

	used := -cpuTime(daemon.Process.Pid)
	for range probes {
		probe := c.command(c.binary, "check-ready", "--host-root", host)
		check(probe.Run())
		used += probe.ProcessState.UserTime() + probe.ProcessState.SystemTime()
		<-time.After(probeEvery)
	}
	used += cpuTime(daemon.Process.Pid)
	share, mib := 100*float64(used)/float64(probes*probeEvery), residentMiB(daemon.Process.Pid)
	c.target("the idle DaemonSet, with those pods", share <= 0.5 && mib <= 32, "at most 0.5% of a core; 32 MiB", "%.2f%%; %.1f MiB", share, mib)
}

func (c cluster) awaitMountsFresh(message string) {
	check(lab.Eventually(c.ctx, func() error {
		var node corev1.Node
		check(c.lab.Do(c.ctx, http.MethodGet, "/api/v1/nodes/"+c.node.Name, nil, &node))
		for _, condition := range node.Status.Conditions {
			if condition.Type == "MountsFresh" && strings.Contains(condition.Message, message) {
				return nil
			}
		}
		return fmt.Errorf("MountsFresh does not say %q", message)
	}))
}

// cpuTime includes the hooks that the process has run.
func cpuTime(pid int) (total time.Duration) {
	_, stat, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))), ") ")
	for _, ticks := range strings.Fields(stat)[11:15] { // utime, stime, cutime and cstime
		total += time.Duration(must(strconv.Atoi(ticks))) * 10 * time.Millisecond
	}
	return total
}
