package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

const kubeletConfig = "credentials/kubelet.config"

// podSpec takes the host path.
const podSpec = `containers: [{name: main, image: cni}], volumes: [{name: config, hostPath: {path: %q}}]`

const daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cni, namespace: kube-system}, spec: {
  selector: {matchLabels: {app: cni}}, template: {metadata: {labels: {app: cni}}, spec: {` + podSpec + `}}}}`

// daemonPod takes its node, a serial number, its node again, and the host path.
const daemonPod = `{apiVersion: v1, kind: Pod, metadata: {name: cni-%s-%d, namespace: kube-system,
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: cni, uid: cni, controller: true}]},
  spec: {nodeName: %s, ` + podSpec + `}}`

// stage is a cluster of two nodes, and the first node's snap.
type stage struct {
	binary, defaults string
	lab              *lab.Lab
	nodes            []*lab.Node
	// playsController is set if there is no controller manager to make the pods.
	playsController bool

	scenes       int
	before       []corev1.Pod
	fixedRestart string
}

func newStage(ctx context.Context, binary, defaults string) (s *stage, err error) {
	s = &stage{defaults: defaults}
	if s.binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	fmt.Println("Starting etcd, an API server and a controller manager on loopback.")
	if s.lab, err = lab.Start(ctx, lab.Options{}); errors.Is(err, lab.ErrNoControllerManager) {
		fmt.Println("There is no kube-controller-manager here, so the demo plays the DaemonSet.")
		s.playsController = true
		s.lab, err = lab.Start(ctx, lab.Options{NoControllers: true})
	}
	if err != nil {
		return nil, err
	}
	if err := s.populate(ctx); err != nil {
		s.lab.Close()
		return nil, err
	}
	return s, nil
}

func (s *stage) populate(ctx context.Context) error {
	for _, name := range []string{"node-a", "node-b"} {
		node, err := s.lab.AddNode(ctx, name)
		if err != nil {
			return err
		}
		node.StartKubelet()
		s.nodes = append(s.nodes, node)
	}
	return s.lab.Apply(ctx, fmt.Sprintf(daemonSet, s.data("current/cni")))
}

func (s *stage) root() string                 { return filepath.Join(s.lab.Dir, "root") }
func (s *stage) mount(path string) string     { return filepath.Join(s.root(), "snap/k8s", path) }
func (s *stage) data(path string) string      { return filepath.Join(s.root(), "var/snap/k8s", path) }
func (s *stage) installed(hook string) string { return s.data("common/hooks/" + hook) }

// switchTo does snapd's part: it lays a revision out, and points "current" at it.
func (s *stage) switchTo(revision, restart string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	credentials, err := os.ReadFile(s.nodes[0].Kubeconfig)
	if err != nil {
		return err
	}
	return errors.Join(
		writeFile(s.mount(revision+"/default-hooks/"+restartHook), restart),
		writeFile(s.mount(revision+"/default-hooks/"+tuningHook), shippedTuning),
		writeFile(s.data(revision+"/"+kubeletConfig), string(credentials)),
		os.Symlink(self, s.mount(revision+"/"+listPodsProgram)),
		os.RemoveAll(s.mount("current")), os.Symlink(revision, s.mount("current")),
		os.RemoveAll(s.data("current")), os.Symlink(revision, s.data("current")),
	)
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o700)
}

func (s *stage) scene(text string) {
	s.scenes++
	fmt.Printf("\n%d. %s\n", s.scenes, text)
}

// show prints a command and its output, with the scratch folder left out of paths.
func (s *stage) show(command, output string) {
	fmt.Printf("\n$ %s\n%s", command, strings.ReplaceAll(output, s.root(), ""))
}

func (s *stage) hookSync(ctx context.Context, wantStatus int, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOOK_SYNC_ROOT=" + s.root(), "HOOK_SYNC_SNAP=k8s"}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return "", err
	}
	s.show("hook-sync "+strings.Join(args, " "), string(out))
	if status := cmd.ProcessState.ExitCode(); status != wantStatus {
		return "", fmt.Errorf("hook-sync exited with %d, not %d", status, wantStatus)
	}
	return string(out), nil
}

func (s *stage) showHook(hook, want string) error {
	text, err := os.ReadFile(s.installed(hook))
	if err != nil {
		return err
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	s.show("tail -n 1 hooks/"+hook, lines[len(lines)-1]+"\n")
	if string(text) != want {
		return fmt.Errorf("%s is not as it should be", hook)
	}
	return nil
}

// showPods waits for each node to run one pod, and gives them.
func (s *stage) showPods(ctx context.Context) (running []corev1.Pod, err error) {
	fmt.Printf("\n%-8s%-14s%s\n", "NODE", "POD", "UID")
	for _, node := range s.nodes {
		err := lab.Eventually(ctx, func() error {
			pods, err := s.lab.Pods(ctx, node.Name)
			if err == nil && len(pods) == 0 && s.playsController {
				err = s.lab.Apply(ctx, fmt.Sprintf(daemonPod, node.Name, s.scenes, node.Name, s.data("current/cni")))
			}
			if err != nil || len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning {
				return errors.Join(fmt.Errorf("%s does not run one pod", node.Name), err)
			}
			fmt.Printf("%-8s%-14s%s\n", node.Name, pods[0].Name, pods[0].UID)
			running = append(running, pods[0])
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return running, nil
}
