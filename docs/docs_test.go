// Package docs_test runs the commands that the manual shows, on a scratch node
// of a real API server.
package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/test/lab"
)

// upgradable is where every example begins: 1.31.0 is installed, the operator
// has edited a hook, and 1.32.0 has been unpacked. MicroK8s is there too.
const upgradable = `
	shipped=usr/share/hook-sync/default-hooks
	mkdir -p $shipped/reconcile.d etc/hook-sync
	printf 'node: worker-1\nkubeconfig: %s\nrestart: {hostPaths: [/opt/agent]}\n' "$KUBECONFIG" >etc/hook-sync/config.yaml
	printf '#!/bin/sh\n' >$shipped/reconcile.d/10-pods-restart
	printf '#!/bin/sh\nmax_watches=8192\nmax_instances=128\nip_forward=1\n' >$shipped/reconcile.d/20-sysctl
	chmod +x $shipped/reconcile.d/*
	hook-sync refresh --revision 1.31.0
	sed -i s/8192/524288/ etc/hook-sync/hooks/reconcile.d/20-sysctl
	cp "$SOURCE/default-hooks/reconcile.d/10-pods-restart" $shipped/reconcile.d
	echo ipv6_forward=1 >>$shipped/reconcile.d/20-sysctl

	mkdir -p snap/microk8s/1 var/snap/microk8s/1 var/snap/microk8s/common
	cp -R $shipped snap/microk8s/1
	cp etc/hook-sync/config.yaml var/snap/microk8s/common/hook-sync.yaml
	ln -s 1 snap/microk8s/current
	ln -s 1 var/snap/microk8s/current`

// settled goes on to three history entries, and a packager's repository.
const settled = `
	hook-sync sync
	hook-sync resolve reconcile.d/20-sysctl --merge
	cp -R "$SOURCE/default-hooks" .
	git init -q && git add default-hooks && git -c user.name=test -c user.email=test@example.com commit -qm hooks`

// block is a fenced block of a page.
type block struct {
	page, language, text string
	// transcript blocks are run as a whole, and their output is compared.
	transcript bool
}

func pages(t *testing.T) map[string]string {
	names, _ := filepath.Glob("*.md")
	howTos, _ := filepath.Glob("*/*.md")
	names = append(names, howTos...)
	texts := map[string]string{}
	for _, name := range append(names, "../README.md", "../CONTRIBUTING.md") {
		data, err := os.ReadFile(name)
		check(t, err)
		texts[name] = string(data)
	}
	return texts
}

func blocks(t *testing.T) (all []block) {
	fenced := regexp.MustCompile("(?ms)^(<!-- transcript -->\n)?```(\\w*)\n(.*?)^```")
	for page, text := range pages(t) {
		for _, m := range fenced.FindAllStringSubmatch(text, -1) {
			all = append(all, block{page, m[2], m[3], m[1] != ""})
		}
	}
	return all
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs scripts in one scratch node.
type shell struct {
	*testing.T
	lab  *lab.Lab
	root string
}

func newShell(t *testing.T, l *lab.Lab, setUp string) shell {
	s := shell{t, l, t.TempDir()}
	if out, status := s.run(setUp); status != 0 {
		t.Fatal(out)
	}
	return s
}

func (s shell) run(script string) (output string, status int) {
	source, err := filepath.Abs("..")
	check(s.T, err)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.root, []string{
		"PATH=" + s.lab.Dir + ":" + os.Getenv("PATH"), "HOME=" + s.root, "TMPDIR=" + s.root, "SOURCE=" + source,
		"HOOK_SYNC_ROOT=" + s.root, "KUBECONFIG=" + s.lab.AdminKubeconfig,
	}
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func TestCommandsRun(t *testing.T) {
	l, err := lab.Start(t.Context(), lab.Options{NoControllers: true})
	check(t, err)
	defer l.Close()
	if out, err := exec.Command("go", "build", "-o", l.Dir, "../cmd/hook-sync").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	node, err := l.AddNode(t.Context(), "worker-1")
	check(t, err)
	node.StartKubelet()

	examples := map[string]bool{}
	command := regexp.MustCompile(`(?m)^(?:\$ )?(?:sudo )?(hook-sync .*?)(?: +#.*| \| source)?$`)
	for _, b := range blocks(t) {
		if b.transcript {
			t.Run(b.page, func(t *testing.T) { newShell(t, l, upgradable).replay(b.text) })
		} else if b.language == "sh" || b.language == "console" {
			for _, m := range command.FindAllStringSubmatch(strings.ReplaceAll(b.text, "\\\n", ""), -1) {
				examples[m[1]] = true
			}
		}
	}
	if len(examples) < 40 {
		t.Errorf("only %d examples were found", len(examples))
	}
	policy, _ := newShell(t, l, "").run("hook-sync rollout init --max-nodes 2")
	check(t, l.Apply(t.Context(), policy))
	for example := range examples {
		example = strings.TrimSuffix(example, " | kubectl apply -f -") // The lines above stand in for kubectl.
		switch {
		case regexp.MustCompile(` /(etc|usr|var)/`).MatchString(example):
			example = strings.TrimSuffix(example, " || true") + " --help" // it names this machine's folders
		case strings.HasPrefix(example, "hook-sync daemon"):
			example += " --dry-run"
		}
		if out, status := newShell(t, l, upgradable+settled).run(example); status > 1 {
			t.Errorf("%s: exit status %d\n%s", example, status, out)
		}
	}
}

// replay runs a transcript's commands, with one stale pod on the node.
func (s shell) replay(transcript string) {
	controller := true
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: "agent-x7k2p", Annotations: map[string]string{lab.OwnStatus: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "agent", Controller: &controller}},
		},
		Spec: corev1.PodSpec{
			NodeName:   "worker-1",
			Containers: []corev1.Container{{Name: "agent", Image: "agent", VolumeMounts: []corev1.VolumeMount{{Name: "agent", MountPath: "/agent"}}}},
			Volumes:    []corev1.Volume{{Name: "agent", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/opt/agent"}}}},
		},
	}
	pod.Status = lab.RunningStatus(pod, time.Now().Add(-time.Hour))
	if strings.Contains(transcript, pod.Name) {
		check(s.T, s.lab.CreatePod(s.Context(), pod))
	}
	var got strings.Builder
	for line := range strings.Lines(transcript) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			out, _ := s.run(command)
			got.WriteString(line + out)
		}
	}
	times := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d`)
	if times.ReplaceAllString(got.String(), "") != times.ReplaceAllString(transcript, "") {
		s.Errorf("the page has\n%s\nbut the commands give\n%s", transcript, &got)
	}
}

func TestMakeTargetsExist(t *testing.T) {
	out, err := exec.Command("make", "-C", "..", "help").Output()
	check(t, err)
	for page, text := range pages(t) {
		for _, m := range regexp.MustCompile("(?m)(?:^|`)make ([a-z][a-z0-9.-]*)").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(string(out), "\n"+m[1]+" ") {
				t.Errorf("%s: there is no target %q", page, m[1])
			}
		}
	}
}

func TestConfigExamplesParse(t *testing.T) {
	found := false
	for _, b := range blocks(t) {
		if b.page == "reference/settings.md" && b.language == "yaml" {
			_, err := config.ParseConfig([]byte(b.text))
			check(t, err)
			found = true
		}
	}
	if !found {
		t.Error("settings.md has no example")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			file := page
			if m[1] != "" {
				file = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(file); err != nil || m[2] != "" && !hasHeading(file, m[2]) {
				t.Errorf("%s: %s leads nowhere", page, m[0])
			}
		}
	}
}

func hasHeading(file, anchor string) bool {
	data, _ := os.ReadFile(file)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(data), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}
