package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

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
