package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/watch"
)

// Watch calls handle for each object of a list and each later change, until the watch
// ends. The list's path must have a query already, such as a selector.
func Watch[T any](ctx context.Context, c *Client, list string, handle func(watch.EventType, *T)) error {
	// Any other resourceVersion makes the server wait for its cache to catch
	// up with etcd, which an etcd older than 3.4.31 never confirms.
	reply, err := c.send(ctx, http.MethodGet, list+"&watch=true&resourceVersion=0", "", nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	for decoder := json.NewDecoder(reply); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object T               `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if event.Type == watch.Error {
			return errors.New("the watch failed")
		}
		handle(event.Type, &event.Object)
	}
}
