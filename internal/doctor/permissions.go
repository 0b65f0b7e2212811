package doctor

import (
	"context"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// access is a request to ask about, as authorization.k8s.io/v1 spells it.
type access struct {
	Verb          string        `json:"verb"`
	Resource      string        `json:"resource"`
	Subresource   string        `json:"subresource,omitempty"`
	Namespace     string        `json:"namespace,omitempty"`
	Name          string        `json:"name,omitempty"`
	FieldSelector fieldSelector `json:"fieldSelector,omitzero"`
}

type fieldSelector struct {
	Raw string `json:"rawSelector"`
}

func (a access) String() string {
	return strings.TrimSuffix(a.Verb+" "+a.Resource+"/"+a.Subresource, "/")
}

type review struct {
	metav1.TypeMeta
	Spec struct {
		Access access   `json:"resourceAttributes"`
		User   string   `json:"user,omitempty"`
		Groups []string `json:"groups,omitempty"`
	} `json:"spec"`
	Status decision `json:"status,omitzero"`
}

type decision struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
}

// ask has the server decide for us, or for a node if one is named.
func (c cluster) ask(ctx context.Context, a access, node string) (decision, error) {
	r := review{TypeMeta: metav1.TypeMeta{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}}
	r.Spec.Access = a
	if node != "" {
		r.Kind, r.Spec.User, r.Spec.Groups = "SubjectAccessReview", kube.NodeUserPrefix+node, []string{"system:nodes"}
	}
	err := c.client.JSON(ctx, http.MethodPost, "/apis/"+r.APIVersion+"/"+strings.ToLower(r.Kind)+"s", r, &r)
	return r.Status, err
}

// requirement is something that hook-sync does, and the requests that it takes.
type requirement struct {
	what     string
	without  report.Status
	accesses []access
}

func (d *doctor) requirements(node string) []requirement {
	here := fieldSelector{"spec.nodeName=" + node}
	patchNode := access{Verb: "patch", Resource: "nodes", Name: node}
	restart := requirement{"the restart", report.Fail, []access{
		{Verb: "list", Resource: "pods", FieldSelector: here},
		{Verb: "watch", Resource: "pods", FieldSelector: here},
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
	}}
	if d.Cordon {
		restart.accesses = append(restart.accesses, patchNode)
	}
	if r := d.snapshot().Restart; r.Off != "" || r.By.IsOther() {
		restart.without = report.Warn
	}
	if !d.Node.Publish {
		return []requirement{restart}
	}
	return []requirement{restart, {"the report on the Node", report.Warn, []access{
		{Verb: "get", Resource: "nodes", Name: node},
		patchNode,
		{Verb: "patch", Resource: "nodes", Subresource: "status", Name: node},
		{Verb: "create", Resource: "events", Namespace: metav1.NamespaceDefault},
	}}}
}

func (d *doctor) permissions(ctx context.Context, c cluster) (findings []report.Finding) {
	if c.name == "" {
		return []report.Finding{report.Skip.Because("the node's name is not known")}
	}
	advice := "use the kubelet's own credentials, or grant this one account just those verbs"
	if strings.HasPrefix(c.user, kube.NodeUserPrefix) {
		advice = "check that every API server has Node in its --authorization-mode, and that the credential is this node's and in the nodes' group"
	}
	for _, n := range d.requirements(c.name) {
		var denied []string
		for _, a := range n.accesses {
			switch answer, err := c.ask(ctx, a, ""); {
			case err != nil:
				return append(findings, report.Skip.Because("the server does not say what these credentials may do: %v", kube.Cause(err)))
			case !answer.Allowed:
				denied = append(denied, a.String())
			}
		}
		if denied != nil {
			findings = append(findings, n.without.Because("these credentials lack what %s needs: %s", n.what, strings.Join(denied, ", ")).Then("%s", advice))
		}
	}
	findings = append(findings, report.OK.Because("these credentials may list, watch and evict this node's pods, unless an admission policy objects"))
	return append(findings, c.isolation(ctx)...)
}

// isolation asks whether a node may read what the Node authorizer never grants.
// A node cannot list bindings, but RBAC names the one that decided.
func (c cluster) isolation(ctx context.Context) []report.Finding {
	subject := c.name
	if strings.HasPrefix(c.user, kube.NodeUserPrefix) {
		subject = ""
	}
	for _, resource := range []string{"secrets", "configmaps", "pods"} {
		d, err := c.ask(ctx, access{Verb: "list", Resource: resource}, subject)
		binding, byRBAC := strings.CutPrefix(d.Reason, "RBAC: allowed by ")
		switch {
		case apierrors.IsForbidden(err):
			return []report.Finding{report.OK.Because("they may not see what nodes are allowed")}
		case err != nil:
			return []report.Finding{report.Skip.Because("cannot tell what nodes are allowed: %v", kube.Cause(err))}
		case d.Allowed && byRBAC:
			return []report.Finding{report.Warn.Because("a broad role breaks node isolation: a node may list all %s, through %s", resource, binding).
				Then("remove that binding, since the Node authorizer grants all that a kubelet needs; " +
					"if Forbidden errors come back, look for an older API server or a hook with no node selector")}
		case d.Allowed && resource == "secrets":
			return []report.Finding{report.OK.Because("the server does not isolate nodes, as with --authorization-mode=AlwaysAllow")}
		}
	}
	return nil
}
