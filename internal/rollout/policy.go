// Package rollout limits how many nodes of a cluster restart pods at once.
// docs/explanation/rollouts.md gives the rules.
//
// Two ConfigMaps are all that it needs. The policy, which nodes may only read,
// holds the limit. The other has an entry, a slot, for each node that is
// restarting, and nodes change it by compare-and-swap. A Lease cannot serve,
// because NodeRestriction lets a node write no Lease but its own.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// Where the two ConfigMaps are.
const (
	namespace  = "kube-system"
	policyName = "hook-sync-rollout"
	slotsName  = "hook-sync-rollout-slots"
)

// Policy is the limit that the operator has set.
type Policy struct {
	// MaxNodes is how many nodes may hold a slot at once.
	MaxNodes int
	// MinReady is how long a node's pods must stay up before it gives its slot back.
	MinReady time.Duration
	// BackOffAfter is how long a waiting node looks for a slot at every pass.
	BackOffAfter time.Duration
	// Paused keeps nodes from taking a slot, and so does a Window that is closed.
	Paused bool
	Window Window
}

// DefaultPolicy has the value of each key that may be left out.
func DefaultPolicy() Policy {
	return Policy{MinReady: 30 * time.Second, BackOffAfter: 10 * time.Minute}
}

// parsePolicy reads the ConfigMap's data. It refuses a key that it does not know,
// because a misspelt "paused" must not let restarts go on. Even after an error, the
// policy has every value that could be read, so that a slot can still be given back.
func parsePolicy(data map[string]string) (Policy, error) {
	p := DefaultPolicy()
	var first error
	if _, found := data["maxNodes"]; !found {
		first = errors.New("the key maxNodes is missing")
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		first = cmp.Or(first, p.set(key, strings.TrimSpace(data[key])))
	}
	if _, err := p.Window.parse(); first != nil || err != nil {
		return p, hint.With(fmt.Errorf("the rollout policy is not valid: %w", cmp.Or(first, err)),
			"fix it with: kubectl edit configmap -n %s %s", namespace, policyName)
	}
	return p, nil
}

// set changes nothing if the value is not valid.
func (p *Policy) set(key, value string) error {
	next, valid, want := *p, true, ""
	var err error
	switch key {
	case "schema":
		valid, want = value == "1", "1 for this release"
	case "maxNodes":
		next.MaxNodes, err = strconv.Atoi(value)
		valid, want = next.MaxNodes >= 1, "a whole number, 1 or more"
	case "minReady":
		next.MinReady, err = time.ParseDuration(value)
		valid, want = next.MinReady >= 0, "a duration such as 30s"
	case "backOffAfter":
		next.BackOffAfter, err = time.ParseDuration(value)
		valid, want = next.BackOffAfter >= 0, "a duration such as 10m"
	case "paused":
		next.Paused, err = strconv.ParseBool(value)
		want = "true or false"
	case "days":
		next.Window.Days = value
	case "startTime":
		next.Window.Start = value
	case "endTime":
		next.Window.End = value
	case "timeZone":
		next.Window.Zone = value
	case "expire": // Stored policies have this key. Slots do not expire.
	default:
		return fmt.Errorf("the key %.40q is none of schema, maxNodes, minReady, backOffAfter, paused, days, startTime, endTime and timeZone", key)
	}
	if err != nil || !valid {
		return fmt.Errorf("%s must be %s, not %.40q", key, want, value)
	}
	*p = next
	return nil
}

const applyAgain = `apply its objects again with "hook-sync rollout init --max-nodes N | kubectl apply -f -"`

func path(name string) string { return "/api/v1/namespaces/" + namespace + "/configmaps/" + name }

// read gives a ConfigMap whose Data is never nil. A 403 or a 404 can be believed.
func read(ctx context.Context, client *kube.Client, name string) (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{Data: map[string]string{}}
	err := kube.Retry(func() error { return client.GetWhenReady(ctx, path(name), object) })
	if err != nil {
		return nil, explain("read", name, err)
	}
	return object, nil
}

// isAbsent reports whether read found no ConfigMap. Without the Role, an account
// is forbidden to ask, whether or not the ConfigMap exists.
func isAbsent(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// change reads a ConfigMap, lets edit change its data, and writes it back if edit
// asks for that. If someone else has written it in between, it begins again.
func change(ctx context.Context, client *kube.Client, name string, edit func(data map[string]string) (write bool)) error {
	return kube.RetryOnConflict(func() error {
		object, err := read(ctx, client, name)
		if err != nil || !edit(object.Data) {
			return err
		}
		// The object has the resourceVersion that was read, which makes this a compare-and-swap.
		return explain("update", name, client.JSON(ctx, http.MethodPut, path(name), object, &corev1.ConfigMap{}))
	})
}

func explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cannot %s the rollout's ConfigMap %s/%s: %w", verb, namespace, name, kube.Cause(err))
	switch {
	case apierrors.IsForbidden(err) && name == slotsName:
		return hint.With(err, `a restart needs the rights to get and update that ConfigMap; `+
			`"hook-sync rollout init --service-account NAMESPACE/NAME" gives them to a service account`)
	case apierrors.IsNotFound(err):
		return hint.With(err, applyAgain)
	}
	return err
}
