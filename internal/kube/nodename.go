package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
