package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// NodeUserPrefix and a node's name make the user name of that node's kubelet.
const NodeUserPrefix = "system:node:"

// NameSource is a place that may know the node's name. Its value reads well in a message.
type NameSource string

// The sources, strongest first. A name that was given has the settings' own words for its source.
const (
	NameGiven      NameSource = "--node or $NODE_NAME"
	NameOverride   NameSource = "the kubelet's --hostname-override"
	NameCredential NameSource = "the credential"
	NameHostname   NameSource = "the hostname"
)

// Candidate is what one source says the node is called, in lower case. Name is empty if it says nothing.
type Candidate struct {
	Source NameSource
	Name   string
}

// NodeName is the strongest candidate, with all of them.
type NodeName struct {
	Candidate

	Candidates []Candidate
}

// Explain lists what each source said.
func (n NodeName) Explain() string {
	said := make([]string, len(n.Candidates))
	for i, candidate := range n.Candidates {
		said[i] = fmt.Sprintf("%s: %q", candidate.Source, candidate.Name)
		if candidate.Name == "" {
			said[i] = fmt.Sprintf("%s: none", candidate.Source)
		}
	}
	return strings.Join(said, "; ")
}

func (n *NodeName) add(source NameSource, name string) {
	candidate := Candidate{source, strings.ToLower(strings.TrimSpace(name))}
	n.Candidates = append(n.Candidates, candidate)
	if n.Name == "" {
		n.Candidate = candidate
	}
}

// NodeName asks each source. It sends a request only when the answer depends
// on who holds a token. It does not check that the Node exists: FindNode does.
func (c *Client) NodeName(ctx context.Context, o Options) (NodeName, error) {
	var n NodeName
	n.add(cmp.Or(NameSource(o.Node.Source), NameGiven), o.Node.Value)
	profile := o.Machine.Detect()
	flags, err := ReadFlags(o.Machine, profile, profile.KubeletFlags...)
	if err != nil && n.Name == "" {
		return n, err
	}
	n.add(NameOverride, flags["hostname-override"])
	var user string
	if c.Credentials.Certificate != nil || n.Name == "" {
		if user, err = c.User(ctx); err != nil {
			return n, fmt.Errorf("cannot tell whose credential this is: %w", Cause(err))
		}
	}
	node, isNode := strings.CutPrefix(user, NodeUserPrefix)
	if !isNode {
		node = ""
	}
	n.add(NameCredential, node)
	hostname, _ := os.Hostname() // Without one, this source says nothing.
	n.add(NameHostname, hostname)
	return n, nil
}

// User gives the name that the server knows us by: the certificate's, or for
// a token what the server says. It is empty if the server does not say.
func (c *Client) User(ctx context.Context) (string, error) {
	if certificate := c.Credentials.Certificate; certificate != nil {
		return certificate.Subject.CommonName, nil
	}
	if config := c.Credentials.Config; config.BearerToken == "" && config.BearerTokenFile == "" && config.ExecProvider == nil {
		return "", nil
	}
	var review struct {
		Status struct {
			UserInfo struct {
				Username string `json:"username"`
			} `json:"userInfo"`
		} `json:"status"`
	}
	// A review is a POST, but stores nothing. Servers before 1.28 lack it.
	err := c.JSON(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews",
		metav1.TypeMeta{APIVersion: "authentication.k8s.io/v1", Kind: "SelfSubjectReview"}, &review)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	return review.Status.UserInfo.Username, err
}

// heartbeatTimeout is three of the kubelet's default five-minute status reports.
const heartbeatTimeout = 15 * time.Minute

const nameHint = `give the name that "kubectl get nodes" shows with --node, or with "node:" in the config file`

// FindNode gets the Node of that name. A name that cannot be this machine's is
// an error that says what each source claimed: a list of its pods would be
// empty, and look like nothing to do.
//
// The Node is nil if the credentials may list its pods but not read it.
func (c *Client) FindNode(ctx context.Context, n NodeName) (*corev1.Node, error) {
	wrong := func(why error) error {
		return hint.With(fmt.Errorf("cannot use node %q, named by %s: %w (%s)", n.Name, n.Source, why, n.Explain()), nameHint)
	}
	if problems := validation.IsDNS1123Subdomain(n.Name); len(problems) > 0 {
		return nil, wrong(errors.New("no Node can have that name"))
	}
	node, err := c.Node(ctx, n.Name)
	if apierrors.IsForbidden(err) {
		if found, listErr := c.hasPods(ctx, n.Name); found {
			return nil, nil
		} else if Temporary(listErr) {
			err = listErr
		}
	}
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return nil, wrong(err)
	case err != nil:
		return nil, fmt.Errorf("cannot get node %q from the API server: %w", n.Name, Cause(err))
	}
	hostnameAgrees := slices.Contains(n.Candidates, Candidate{NameHostname, n.Name})
	if n.Source == NameCredential && !hostnameAgrees && c.stoppedReporting(ctx, node) {
		return nil, wrong(errors.New("it has stopped reporting and the hostname differs, so this host may have been renamed"))
	}
	return node, nil
}

func (c *Client) hasPods(ctx context.Context, node string) (bool, error) {
	request, err := c.podRequest(PodQuery{Node: node})
	if err != nil {
		return false, err
	}
	var page corev1.PodList
	err = do(ctx, readTimeout, request.Param("limit", "1")).Into(&page)
	return len(page.Items) > 0, err
}

// stoppedReporting trusts the node controller if it says so, and otherwise reads the
// kubelet's two heartbeats. A Node that never reported has not stopped.
func (c *Client) stoppedReporting(ctx context.Context, node *corev1.Node) bool {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 {
		return false
	}
	ready := node.Status.Conditions[i]
	if ready.Status == corev1.ConditionUnknown {
		return true
	}
	if ready.LastHeartbeatTime.IsZero() || time.Since(ready.LastHeartbeatTime.Time) < heartbeatTimeout {
		return false
	}
	lease, err := c.Lease(ctx, node.Name)
	return err != nil || time.Since(lease.Spec.RenewTime.Time) >= heartbeatTimeout
}

// Lease is the part of a node's Lease that we read.
type Lease struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RenewTime metav1.MicroTime `json:"renewTime"`
	} `json:"spec"`
}

// Lease gets the Lease that a node's kubelet renews.
func (c *Client) Lease(ctx context.Context, node string) (lease Lease, err error) {
	err = c.JSON(ctx, http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+url.PathEscape(node), nil, &lease)
	return lease, err
}

// ListNodes calls visit for each Node whose labels match a selector.
func (c *Client) ListNodes(ctx context.Context, selector string, visit func(*corev1.Node)) error {
	_, err := list(ctx, func() (*rest.Request, error) {
		// An overloaded server asks for a pause, which must not cost the pages so far.
		return withParam(c.Request(http.MethodGet).MaxRetries(3).Resource("nodes"), "labelSelector", selector), nil
	}, visit)
	return err
}

// Node gets a Node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := do(ctx, readTimeout, c.Request(http.MethodGet).Resource("nodes").Name(name)).Into(node); err != nil {
		return nil, err
	}
	return node, nil
}

// PatchNode gives the Node as the server then has it. The patch is a strategic one, which
// merges conditions by their type. A plain one would replace the list, Ready and all.
func (c *Client) PatchNode(ctx context.Context, name string, patch []byte, dryRun bool, subresource ...string) (*corev1.Node, error) {
	request := c.Request(http.MethodPatch).Resource("nodes").Name(name).SubResource(subresource...).Param("fieldManager", FieldManager).
		SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(patch)
	node := &corev1.Node{}
	if err := do(ctx, writeTimeout, withDryRun(request, dryRun)).Into(node); err != nil {
		return nil, err
	}
	return node, nil
}
