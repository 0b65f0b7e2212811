package doctor

import (
	"context"
	stdsync "sync"

	corev1 "k8s.io/api/core/v1"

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
