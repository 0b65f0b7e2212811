package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"strconv"
	stdsync "sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
)

// FieldManager is the name under which the server records what we set.
const FieldManager = "hook-sync"

var (
	dialTimeout = FixedTimeout(3 * time.Second)
	readTimeout = FixedTimeout(15 * time.Second)
	// writeTimeout outlasts the 30 s that an admission webhook may take.
	writeTimeout = FixedTimeout(40 * time.Second)
)

// codecs is built at the first connection, so a command that opens none pays nothing.
var codecs = stdsync.OnceValue(func() runtime.NegotiatedSerializer {
	// client-go logs errors that it also returns.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Pod{}, &corev1.PodList{}, &corev1.Node{}, &corev1.NodeList{}, &corev1.Event{}, &corev1.EventList{})
	scheme.AddKnownTypes(policyv1.SchemeGroupVersion, &policyv1.Eviction{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	return serializer.NewCodecFactory(scheme).WithoutConversion()
})

// Client sends requests over one connection of its own. It neither retries
// nor limits its rate: callers bound both.
type Client struct {
	Credentials *Credentials

	rest  *rest.RESTClient
	clock *serverClock
	// readyOn is the connection on which /readyz last answered 200.
	readyOn atomic.Pointer[net.Conn]
}

// Connect makes a client. The connection opens at the first request.
func Connect(credentials *Credentials) (*Client, error) {
	config := rest.CopyConfig(credentials.Config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = codecs()
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = "hook-sync"
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	// A dialer also keeps client-go from sharing the transport between clients.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	config.Wrap(reportProxyRefusals)
	clock := &serverClock{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		clock.next = next
		return clock
	})
	var client *rest.RESTClient
	connection, err := httpClient(config)
	if err == nil {
		client, err = rest.RESTClientForConfigAndClient(config, connection)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the credentials in %q: %w", credentials.Path, err)
	}
	return &Client{Credentials: credentials, rest: client, clock: clock}, nil
}

// Close closes the connection, if no request is using it.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.rest.Client.Transport) }

// Request starts a request under /api/v1. It knows the types Pod, Node and
// Event, and their lists; for others, use JSON.
func (c *Client) Request(method string) *rest.Request {
	// With retries, client-go waits 100 s on a budget that is not yet observed.
	return c.rest.Verb(method).MaxRetries(0)
}

// JSON sends in, unless it is nil, to an absolute path and decodes the reply
// into out. It serves API groups that are not worth their size in the binary.
func (c *Client) JSON(ctx context.Context, method, path string, in, out any) error {
	request := c.Request(method).AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	}
	result := do(ctx, readTimeout, request)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, out)
}

// do keeps the deadline on our side. Request.Timeout would also send it to the server.
func do(ctx context.Context, timeout time.Duration, request *rest.Request) rest.Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return request.Do(ctx)
}

const pageSize = 250

// list calls visit for each item, holding a page or two in memory at a time. It gives the list's version.
func list[Item runtime.Object](ctx context.Context, newRequest func() (*rest.Request, error), visit func(Item)) (string, error) {
	var version string
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		request, err := newRequest()
		if err != nil {
			return nil, err
		}
		page, err := do(ctx, readTimeout, withParam(request, "continue", o.Continue).Param("limit", strconv.FormatInt(o.Limit, 10))).Get()
		if listed, ok := page.(metav1.ListInterface); ok {
			version = listed.GetResourceVersion()
		}
		return page, err
	}}
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("the list holds a %T", object)
		}
		visit(item)
		return nil
	})
	if err != nil {
		return "", err // The pager's goroutine may still be running.
	}
	return version, nil
}

func withParam(request *rest.Request, name, value string) *rest.Request {
	if value == "" {
		return request
	}
	return request.Param(name, value)
}

func withDryRun(request *rest.Request, dryRun bool) *rest.Request {
	if dryRun {
		return request.Param("dryRun", metav1.DryRunAll)
	}
	return request
}

// ServerTime gives the time by the API server's clock, which may be up to a second
// later. Before the first reply it gives this machine's time.
func (c *Client) ServerTime() time.Time {
	if last := c.clock.last.Load(); last != nil {
		return last.server.Add(time.Since(last.local))
	}
	return time.Now()
}

// slowdownVariable is empty in every build but the tests'. They set it with
// "-ldflags -X" to the name of an environment variable that holds a factor.
var slowdownVariable string

// FixedTimeout returns a time limit that users cannot set. In the tests' build
// it is longer, so that a busy machine is not taken for a server that hangs.
func FixedTimeout(limit time.Duration) time.Duration {
	factor, err := strconv.Atoi(os.Getenv(slowdownVariable))
	if err != nil {
		return limit
	}
	return limit * time.Duration(factor)
}

// ErrNotReady means that the API server refused a request, and may not have meant it.
var ErrNotReady = errors.New("the API server is not known to be ready")

// GetWhenReady is a GET by JSON whose 403 or 404 can be believed.
//
// An API server that is starting answers 403 until it has loaded RBAC
// (https://github.com/kubernetes/kubernetes/issues/121635). Behind a balancer, only
// the same connection is sure to reach the same server. So either answer counts only
// after a 200 from /readyz on its connection, and is otherwise ErrNotReady.
func (c *Client) GetWhenReady(ctx context.Context, path string, out any) error {
	var used atomic.Pointer[net.Conn]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used.Store(&info.Conn) }})
	const attempts = 4
	for range attempts {
		err := c.JSON(ctx, http.MethodGet, path, nil, out)
		if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return err
		}
		if ready := c.readyOn.Load(); ready != nil && *ready == *used.Load() {
			return err
		}
		err = do(ctx, readTimeout, c.Request(http.MethodGet).AbsPath("/readyz")).Error()
		if code, answered := errors.AsType[*apierrors.StatusError](err); answered {
			return fmt.Errorf("%w: /readyz answers %d", ErrNotReady, code.Status().Code)
		} else if err != nil {
			return err
		}
		c.readyOn.Store(used.Load())
	}
	return fmt.Errorf("%w: each request gets a new connection", ErrNotReady)
}
