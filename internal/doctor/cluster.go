package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"
	stdsync "sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// samples is enough for a balancer that picks at random: one server in three is
// missed once in 650 runs.
const samples = 16

// cluster is what the API server told us.
type cluster struct {
	client *kube.Client
	// name is the node's, and user the credential's. Each is empty if not known.
	name, user string
	// node is nil if we could not get it.
	node *corev1.Node
	// failed is the first check whose failure rules a restart out.
	failed ID
}

func (c cluster) addresses() []corev1.NodeAddress {
	if c.node == nil {
		return nil
	}
	return c.node.Status.Addresses
}

// cluster makes the checks from kubeconfig to version-skew, and mounts and rollout.
// Without a credential, or if the API server cannot be asked, it skips the later ones.
func (d *doctor) cluster(ctx context.Context) (c cluster) {
	credentials, err := kube.FindCredentials(ctx, d.Node.Cluster)
	if err == nil {
		c.client, err = kube.Connect(credentials)
	}
	if err != nil {
		d.record(Kubeconfig, report.Fail.Of(err, "fix that file, or name another with --kubeconfig"))
		d.skip("there is no credential for the API server", APIServer, NodeName, Permissions, VersionSkew, Mounts, Rollout)
		return cluster{failed: Kubeconfig}
	}
	defer c.client.Close()
	d.record(Kubeconfig, d.kubeconfig(credentials)...)

	server := d.apiServer(ctx, c.client)
	d.record(APIServer, server)
	if server.Status == report.Fail {
		d.record(NodeName, d.nodeNameOffline(ctx, credentials.Certificate)...)
		d.skip("the API server cannot be asked", Permissions, VersionSkew, Mounts, Rollout)
		return cluster{failed: APIServer}
	}

	named := d.nodeName(ctx, &c)
	d.record(NodeName, named...)
	var group stdsync.WaitGroup
	group.Go(func() { d.record(VersionSkew, versionSkew(ctx, c)...) })
	group.Go(func() { d.record(Mounts, d.mounts(ctx)...) })
	group.Go(func() { d.record(Rollout, d.rolloutCheck(ctx, c.client)) })
	allowed := d.permissions(ctx, c)
	d.record(Permissions, allowed...)
	group.Wait()
	switch report.Fail {
	case report.Worst(named):
		c.failed = NodeName
	case report.Worst(allowed):
		c.failed = Permissions
	}
	return c
}

func versionSkew(ctx context.Context, c cluster) []report.Finding {
	var kubelet string
	if c.node != nil {
		kubelet = c.node.Status.NodeInfo.KubeletVersion
	}
	servers, failures := kube.SampleVersions(ctx, c.client.Credentials, samples)
	if len(servers) == 0 {
		return []report.Finding{report.Skip.Because("cannot read the API server's version: %v", kube.Cause(failures[0]))}
	}
	findings := kube.CheckSkew(kubelet, servers)
	if len(failures) > 0 {
		findings = append(findings, report.Warn.Because("%d of %d fresh connections failed: %v", len(failures), samples, kube.Cause(failures[0])).
			Then("check each API server behind %s", c.client.Credentials.Config.Host))
	}
	return findings
}

// nodeName checks the node's name, and stores the name, the user and the Node in c.
func (d *doctor) nodeName(ctx context.Context, c *cluster) []report.Finding {
	name, err := c.client.NodeName(ctx, d.Node.Cluster)
	if err == nil {
		c.user, _ = c.client.User(ctx) // If the server does not say, there is nothing to compare.
		c.node, err = c.client.FindNode(ctx, name)
	}
	switch {
	case kube.Temporary(err):
		return append(otherNode(report.Warn, c.user, name), report.Skip.Because("%v (%s)", err, name.Explain()))
	case err != nil:
		return append(otherNode(report.Fail, c.user, name), report.Fail.Of(err, "name the node with --node"))
	}
	c.name = name.Name
	found := "exists"
	if c.node == nil {
		found = "has pods, though these credentials may not read it"
	}
	if mismatch := otherNode(report.Warn, c.user, name); mismatch != nil {
		return mismatch
	}
	return []report.Finding{report.OK.Because("node %q %s (%s)", name.Name, found, name.Explain())}
}

// nodeNameOffline checks the node's name as far as it can without the API server.
func (d *doctor) nodeNameOffline(ctx context.Context, certificate *x509.Certificate) []report.Finding {
	// With no token to ask about, this client sends nothing.
	client := &kube.Client{Credentials: &kube.Credentials{Certificate: certificate, Config: &rest.Config{}}}
	name, err := client.NodeName(ctx, d.Node.Cluster)
	if err != nil {
		return []report.Finding{report.Skip.Of(err, "")}
	}
	user, _ := client.User(ctx)
	return append(otherNode(report.Warn, user, name), report.Skip.Because("the API server cannot be asked whether the Node exists (%s)", name.Explain()))
}

// otherNode finds a node's credential that is not this node's. The server
// compares the names exactly, while the kubelet registers in lower case.
func otherNode(severity report.Status, user string, name kube.NodeName) []report.Finding {
	holder, isNode := strings.CutPrefix(user, kube.NodeUserPrefix)
	if !isNode || holder == name.Name || name.Name == "" {
		return nil
	}
	cause := fmt.Sprintf("the credential belongs to another node: it is %q, and this is %q", user, name.Name)
	if strings.EqualFold(holder, name.Name) {
		cause = fmt.Sprintf("the credential and the node's name differ in letter case: it is %q, and this is %q", user, name.Name)
	}
	return []report.Finding{severity.Because("%s, named by %s", cause, name.Source).
		Then("the Node authorizer refuses that: have the kubelet's credential issued for %q, or correct the name", kube.NodeUserPrefix+name.Name)}
}
