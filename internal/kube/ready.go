package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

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
