package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"
)

// Client speaks JSON to an API server. It shares no code with the product's
// client, so that a fault in one cannot hide the same fault in the other.
type Client struct {
	url  string
	http *http.Client
}

func newClient(server string, transport http.RoundTripper) *Client {
	return &Client{url: server, http: &http.Client{Transport: transport}}
}

// ClientFor gives a client of the first API server with other credentials.
func (l *Lab) ClientFor(user KeyPair) *Client { return newClient(l.API.URL, l.CA.transport(user)) }

// Do sends in as JSON and decodes the reply into out; either may be nil. A
// string is sent as it is, and a PATCH is a merge patch. The server's refusal
// comes back as an error that package apierrors understands.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	contentType := "application/json"
	if method == http.MethodPatch {
		contentType = "application/merge-patch+json"
	}
	var body []byte
	if text, ok := in.(string); ok {
		body = []byte(text)
	} else if in != nil {
		body = must(json.Marshal(in))
	}
	reply, err := c.send(ctx, method, path, contentType, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if out == nil {
		_, err := io.Copy(io.Discard, reply)
		return err
	}
	return json.NewDecoder(reply).Decode(out)
}

func (c *Client) send(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var status metav1.Status
	if json.NewDecoder(response.Body).Decode(&status) != nil {
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// Apply creates or updates every object of a YAML stream. A namespaced object
// must name its namespace.
func (c *Client) Apply(ctx context.Context, manifests string) error {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			return err
		}
		reply, err := c.send(ctx, http.MethodPatch, objectPath(&object)+"?fieldManager=lab&force=true&fieldValidation=Strict",
			"application/apply-patch+yaml", []byte(document))
		if err != nil {
			return fmt.Errorf("cannot apply %s %q: %w", object.Kind, object.Name, err)
		}
		if err := reply.Close(); err != nil {
			return err
		}
	}
	return nil
}

func objectPath(object *metav1.PartialObjectMetadata) string {
	path := "/apis/" + object.APIVersion
	if object.APIVersion == "v1" {
		path = "/api/v1"
	}
	if object.Namespace != "" {
		path += "/namespaces/" + object.Namespace
	}
	resource := strings.ToLower(object.Kind)
	if stem, ok := strings.CutSuffix(resource, "y"); ok {
		resource = stem + "ie"
	}
	return path + "/" + resource + "s/" + object.Name
}

// PodPath gives the API path of a pod.
func PodPath(pod *corev1.Pod) string {
	return "/api/v1/namespaces/" + cmp.Or(pod.Namespace, metav1.NamespaceDefault) + "/pods/" + pod.Name
}

func podsOn(node string) string {
	return "/api/v1/pods?fieldSelector=" + url.QueryEscape("spec.nodeName="+node)
}

// Pods lists the pods of one node, in the order of their namespaces and names.
func (c *Client) Pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Do(ctx, http.MethodGet, podsOn(node), nil, &list)
	return list.Items, err
}

// CreatePod creates a pod and then, if it has a phase, sets its status. The
// pod is updated in place with what the server stored.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	status := *pod.Status.DeepCopy()
	if status.Phase != "" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, OwnStatus, "true")
	}
	err := c.Do(ctx, http.MethodPost, strings.TrimSuffix(PodPath(pod), "/"+pod.Name), pod, pod)
	if err != nil || status.Phase == "" {
		return err
	}
	return c.SetPodStatus(ctx, pod, status)
}

// SetPodStatus merges status into the stored status of the pod with this UID.
func (c *Client) SetPodStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	patch := fmt.Sprintf(`{"metadata":{"uid":%q},"status":%s}`, pod.UID, must(json.Marshal(status)))
	return c.Do(ctx, http.MethodPatch, PodPath(pod)+"/status", patch, pod)
}

// followPods calls handle for each pod of a node and each later change, until
// ctx ends. It outlasts a restart of the API server.
func (c *Client) followPods(ctx context.Context, node string, handle func(watch.EventType, *corev1.Pod)) {
	for ctx.Err() == nil {
		// Any other version makes the server wait for its cache to catch up with
		// etcd, which an etcd older than 3.4.31 never confirms.
		_ = Watch(ctx, c, podsOn(node), "0", handle) // Whatever ended the watch, begin again.
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}
