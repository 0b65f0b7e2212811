package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hook-sync/hook-sync/test/lab"
)

const (
	fleetSize, fleetLimit = 200, 5
	// passEvery is the daemon's usual pause.
	passEvery = 5 * time.Second
	// passesAtOnce keeps the nodes, which share one machine with the control plane,
	// from starving it. Those that hold a slot mostly sleep, so they count on top.
	passesAtOnce = fleetLimit + 2
)

const daemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni, namespace: default}
spec:
  selector: {matchLabels: {app: cni}}
  template:
    metadata: {labels: {app: cni}, annotations: {` + lab.ReadyAfter + `: 1s}}
    spec:
      containers: [{name: cni, image: cni}]
      volumes: [{name: bin, hostPath: {path: /opt/agent}}]`

// fleetNode is a simulated node: credentials, a state folder, and a stand-in kubelet.
type fleetNode struct {
	*lab.Node
	root, kubeconfig string
	// proxy counts the node's requests. Only some nodes have one, since it doubles their cost.
	proxy *lab.Proxy
}

func (n fleetNode) setMarker() {
	marker := filepath.Join(n.root, "var/lib/hook-sync/restart-pending")
	check(os.MkdirAll(filepath.Dir(marker), 0o755))
	check(os.WriteFile(marker, nil, 0o644))
}

func (b *bench) newFleet(l *lab.Lab) (nodes []fleetNode) {
	for i := range fleetSize {
		n := fleetNode{Node: must(l.AddNode(b.ctx, fmt.Sprint("node-", i))), root: must(os.MkdirTemp(b.dir, "node"))}
		n.StartKubelet()
		check(n.AddLease(b.ctx))
		n.kubeconfig = n.Kubeconfig
		if i%10 == 0 {
			n.proxy, n.kubeconfig = l.NewProxy(l.CA.Node(n.Name)), filepath.Join(n.root, "kubeconfig")
			check(l.CA.WriteKubeconfig(n.kubeconfig, n.proxy.URL, l.CA.Node(n.Name).AuthInfo()))
		}
		nodes = append(nodes, n)
	}
	check(l.Apply(b.ctx, daemonSet))
	return nodes
}

// pass runs one pass, and reports whether the node is done, and whether it waits for a slot.
func (b *bench) pass(n fleetNode) (done, waiting bool, err error) {
	cmd := b.command(b.binary, "--root", n.root, "--kubeconfig", n.kubeconfig, "--host-path", "/opt/agent", "pods", "restart", "--if-pending", "-o", "json")
	out, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() != 75 {
		return false, false, fmt.Errorf("%s: %w: %s", n.Name, err, exit.Stderr)
	}
	return err == nil, strings.Contains(string(out), `"slot": "waiting"`), b.ctx.Err()
}

func (b *bench) rollout() {
	l := must(lab.Start(b.ctx, lab.Options{}))
	defer l.Close()
	seen := watchRollout(b.ctx, l)
	nodes := b.newFleet(l)
	b.setLimit(l, "1s")
	seen.awaitAllReady(b.ctx)
	for _, n := range nodes {
		n.setMarker()
	}
	lookCost := b.costOfWaiting(l, nodes)

	began := time.Now()
	seen.begin()
	var group errgroup.Group
	running := make(chan struct{}, passesAtOnce)
	for i, n := range nodes {
		group.Go(func() error { return b.runNode(n, passEvery*time.Duration(i)/fleetSize, running, seen) })
	}
	check(group.Wait())
	took := time.Since(began)
	seen.awaitAllReady(b.ctx)
	once := 0
	for _, n := range nodes {
		if len(n.Removed()) == 1 {
			once++
		}
	}

	b.reportRollout(seen, once, took, lookCost)
	free := b.freeSlotOfDeletedNode(l, nodes)
	b.target("a deleted node's slot", free <= 90*time.Second, "free within 90 s", "%.0f s", free.Seconds())
}

func (b *bench) reportRollout(seen *rolloutWatch, once int, took, lookCost time.Duration) {
	seen.mu.Lock()
	defer seen.mu.Unlock()
	work := fmt.Sprintf("a rollout of %d nodes", fleetSize)
	table(work+"\t", []string{
		fmt.Sprintf("  time, with replacements that are Ready after 1 s and must stay up for 1 s\t%.0f s", took.Seconds()),
		fmt.Sprintf("  writes to the list of slots\t%.1f a node", float64(seen.writes)/fleetSize),
		fmt.Sprintf("  size of the list\tat most %d bytes", seen.largest),
		fmt.Sprintf("  the API server's CPU for one waiting pass, with its TLS handshake\t%.1f ms", lookCost.Seconds()*1e3),
	})
	b.target(work, seen.mostDown <= fleetLimit && seen.mostHeld <= fleetLimit && once == fleetSize, "at most 5 nodes down; each pod once",
		"%d down, %d slots; %d pods once", seen.mostDown, seen.mostHeld, once)
	b.target("a free slot", seen.longestFree <= seen.longestPass, "taken within one pass",
		"%.1f s at most; a pass every %.1f s at most", seen.longestFree.Seconds(), seen.longestPass.Seconds())
	b.target("a waiting node", seen.counted > 4*seen.lostRaces && seen.requests <= 2*seen.counted, "at most 2 requests a pass on average",
		"%.2f, in %d passes; %d more saw a free slot and lost it", float64(seen.requests)/float64(seen.counted), seen.counted, seen.lostRaces)
}

func (b *bench) setLimit(l *lab.Lab, minReady string) {
	init := b.command(b.binary, "rollout", "init", "--max-nodes", fmt.Sprint(fleetLimit), "--min-ready", minReady, "--back-off-after", "1h")
	check(l.Apply(b.ctx, string(must(init.Output()))))
}

// freeSlotOfDeletedNode has five nodes hold all slots, and deletes one of them just after
// a sixth has looked at their Leases. It returns how long the sixth then waits.
func (b *bench) freeSlotOfDeletedNode(l *lab.Lab, nodes []fleetNode) time.Duration {
	b.setLimit(l, "1h")
	time.Sleep(2 * time.Second) // Start times are cut to whole seconds.
	waits := func(n fleetNode) bool {
		_, waiting, err := b.pass(n)
		check(err)
		return waiting
	}
	for i, n := range nodes[:fleetLimit+1] {
		n.setMarker()
		if waits(n) != (i == fleetLimit) {
			panic("the first five nodes must get a slot, and no other")
		}
	}
	check(l.Do(b.ctx, http.MethodDelete, "/api/v1/nodes/"+nodes[0].Name, nil, nil))
	deleted := time.Now()
	for waits(nodes[fleetLimit]) && time.Since(deleted) < 3*time.Minute {
		time.Sleep(passEvery)
	}
	return time.Since(deleted)
}

// runNode runs a node's passes as its daemon would, until its restart is complete.
func (b *bench) runNode(n fleetNode, delay time.Duration, running chan struct{}, seen *rolloutWatch) error {
	var lastEnd time.Time
	for waited := true; ; delay = passEvery {
		select {
		case <-b.ctx.Done():
			return b.ctx.Err()
		case <-time.After(delay):
		}
		if n.proxy != nil {
			n.proxy.Reset(nil)
		}
		running <- struct{}{}
		done, waiting, err := b.pass(n)
		<-running
		if done || err != nil {
			return err
		}
		if waited && waiting {
			seen.noteWaitingPass(n, lastEnd)
		}
		waited, lastEnd = waiting, time.Now()
	}
}

// costOfWaiting pauses the rollout, and measures what the API server spends on one waiting pass.
func (b *bench) costOfWaiting(l *lab.Lab, nodes []fleetNode) time.Duration {
	const policy = "/api/v1/namespaces/kube-system/configmaps/hook-sync-rollout"
	check(l.Do(b.ctx, http.MethodPatch, policy, `{"data":{"paused":"true"}}`, nil))
	everyNode := func() {
		var group errgroup.Group
		group.SetLimit(4)
		for _, n := range nodes {
			group.Go(func() error {
				_, waiting, err := b.pass(n)
				if err == nil && !waiting {
					return fmt.Errorf("%s does not wait, although the rollout is paused", n.Name)
				}
				return err
			})
		}
		check(group.Wait())
	}
	serverCPU := func() float64 {
		metrics := must(b.command("kubectl", "--kubeconfig", l.AdminKubeconfig, "get", "--raw", "/metrics").Output())
		return must(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)`).FindSubmatch(metrics)[1]), 64))
	}
	everyNode() // The first pass of a round lists the pods.
	const times = 3
	before := serverCPU()
	for range times {
		everyNode()
	}
	spent := serverCPU() - before
	check(l.Do(b.ctx, http.MethodPatch, policy, `{"data":{"paused":null}}`, nil))
	return time.Duration(spent / times / fleetSize * float64(time.Second))
}
