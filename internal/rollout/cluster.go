package rollout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// maxConflicts bounds how often a change is made again because another node's came first.
const maxConflicts = 12

const applyAgain = `apply its objects again with "hook-sync rollout init --max-nodes N | kubectl apply -f -"`

func path(name string) string { return "/api/v1/namespaces/" + namespace + "/configmaps/" + name }

// read gives a ConfigMap whose Data is never nil.
func read(ctx context.Context, client *kube.Client, name string) (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{Data: map[string]string{}}
	err := client.JSON(ctx, http.MethodGet, path(name), nil, object)
	if err == nil {
		return object, nil
	}
	err = fmt.Errorf("cannot read the rollout's ConfigMap %s/%s: %w", namespace, name, kube.Cause(err))
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		err = hint.With(err, applyAgain)
	}
	return nil, err
}

// change reads a ConfigMap, lets edit change its data, and writes it back if edit
// asks for that. If someone else has written it in between, it begins again.
func change(ctx context.Context, client *kube.Client, name string, edit func(data map[string]string) (write bool, err error)) error {
	for attempt := 1; ; attempt++ {
		object, err := read(ctx, client, name)
		if err != nil {
			return err
		}
		if write, err := edit(object.Data); err != nil || !write {
			return err
		}
		// The object has the resourceVersion that was read, which makes this a compare-and-swap.
		err = client.JSON(ctx, http.MethodPut, path(name), object, &corev1.ConfigMap{})
		if err == nil {
			return nil
		} else if !apierrors.IsConflict(err) || attempt == maxConflicts {
			return fmt.Errorf("cannot update the rollout's ConfigMap %s/%s: %w", namespace, name, kube.Cause(err))
		}
		select {
		case <-ctx.Done(): // The next read fails.
		case <-time.After(rand.N(time.Duration(attempt) * 20 * time.Millisecond)):
		}
	}
}
