package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/watch"
)

// Watch calls handle for each change to a list after a version, until the watch ends.
// With the version "0" it begins with each object that exists.
// The list's path must have a query already, such as a selector.
func Watch[T any](ctx context.Context, c *Client, list, version string, handle func(watch.EventType, *T)) error {
	reply, err := c.send(ctx, http.MethodGet, list+"&watch=true&resourceVersion="+version, "", nil)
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
