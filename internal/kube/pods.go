package kube

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// PodQuery picks pods. It must name a Node or ask for AllNodes.
type PodQuery struct {
	Node     string
	AllNodes bool
	// Namespace is empty for all namespaces.
	Namespace string
	// Labels and Fields are selectors in kubectl's syntax.
	Labels, Fields string
}

func (c *Client) podRequest(q PodQuery) (*rest.Request, error) {
	selector := q.Fields
	if !q.AllNodes {
		if q.Node == "" {
			return nil, errors.New("no node is named")
		}
		if selector != "" {
			selector = "," + selector
		}
		selector = fields.OneTermEqualSelector("spec.nodeName", q.Node).String() + selector
	}
	request := c.Request(http.MethodGet).NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource("pods")
	return withParam(withParam(request, "fieldSelector", selector), "labelSelector", q.Labels), nil
}

// ListPods calls visit for each pod, and gives the version to watch from.
func (c *Client) ListPods(ctx context.Context, q PodQuery, visit func(*corev1.Pod)) (string, error) {
	return list(ctx, func() (*rest.Request, error) { return c.podRequest(q) }, visit)
}

// WatchPods follows the changes after a version that ListPods gave. It is the
// only way for a node to see a pod go: a GET of a deleted pod gives it 403.
func (c *Client) WatchPods(ctx context.Context, q PodQuery, version string) (watch.Interface, error) {
	request, err := c.podRequest(q)
	if err != nil {
		return nil, err
	}
	return request.Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
}

// Removal names one pod, and says how to end it.
type Removal struct {
	Namespace, Name string
	// UID pins the pod: a StatefulSet gives the replacement the same name. If
	// another pod has the name by now, the server answers 409.
	UID types.UID
	// GracePeriod is in seconds. If negative, the pod has its own.
	GracePeriod int64
	// DryRun has the server check the request and change nothing.
	DryRun bool
}

func (r Removal) options() *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &r.UID}}
	if r.GracePeriod >= 0 {
		options.GracePeriodSeconds = &r.GracePeriod
	}
	if r.DryRun {
		// When a DELETE has a body, the server ignores ?dryRun=All and really
		// deletes. We send that too, but only for whoever reads the audit log.
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// Evict asks the server to end a pod if its disruption budget allows.
func (c *Client) Evict(ctx context.Context, r Removal) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}, DeleteOptions: r.options()}
	request := c.Request(http.MethodPost).Namespace(r.Namespace).Resource("pods").Name(r.Name).SubResource("eviction")
	return do(ctx, writeTimeout, withDryRun(request, r.DryRun).Body(eviction)).Error()
}

// Delete ends a pod whatever its disruption budget says.
func (c *Client) Delete(ctx context.Context, r Removal) error {
	request := c.Request(http.MethodDelete).Namespace(r.Namespace).Resource("pods").Name(r.Name)
	return do(ctx, writeTimeout, withDryRun(request, r.DryRun).Body(r.options())).Error()
}
