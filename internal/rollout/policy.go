// Package rollout limits how many nodes of a cluster restart pods at once.
// docs/explanation/rollouts.md gives the rules.
//
// Two ConfigMaps are all that it needs. The policy, which nodes may only read,
// holds the limit. The other has an entry, a slot, for each node that is
// restarting, and nodes change it by compare-and-swap. A Lease cannot serve,
// because NodeRestriction lets a node write no Lease but its own.
package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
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
	// Expire is how long a slot lasts that its node does not renew.
	Expire time.Duration
	// BackOffAfter is how long a waiting node looks for a slot at every pass.
	BackOffAfter time.Duration
	// Paused keeps nodes from taking a slot.
	Paused bool
}

// DefaultPolicy has the value of each key that may be left out.
func DefaultPolicy() Policy { return Policy{Expire: 30 * time.Minute, BackOffAfter: 10 * time.Minute} }

// parsePolicy reads the ConfigMap's data. It refuses a key that it does not know,
// because a misspelt "paused" must not let restarts go on. Even after an error, the
// policy has every value that could be read, so that slots are still renewed in time.
func parsePolicy(data map[string]string) (Policy, error) {
	p := DefaultPolicy()
	var first error
	if _, found := data["maxNodes"]; !found {
		first = errors.New("the key maxNodes is missing")
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if err := p.set(key, strings.TrimSpace(data[key])); err != nil && first == nil {
			first = err
		}
	}
	if first != nil {
		return p, hint.With(fmt.Errorf("the rollout policy is not valid: %w", first), "fix it with: kubectl edit configmap -n %s %s", namespace, policyName)
	}
	return p, nil
}

// set changes nothing if the value is not valid.
func (p *Policy) set(key, value string) error {
	next, valid, want := *p, false, ""
	var err error
	switch key {
	case "schema":
		valid, want = value == "1", "1 for this release"
	case "maxNodes":
		next.MaxNodes, err = strconv.Atoi(value)
		valid, want = next.MaxNodes >= 1, "a whole number, 1 or more"
	case "expire":
		next.Expire, err = time.ParseDuration(value)
		valid, want = next.Expire >= time.Second, "a duration such as 30m, 1s or more"
	case "backOffAfter":
		next.BackOffAfter, err = time.ParseDuration(value)
		valid, want = next.BackOffAfter >= 0, "a duration such as 10m"
	case "paused":
		next.Paused, err = strconv.ParseBool(value)
		valid, want = true, "true or false"
	default:
		return fmt.Errorf("the key %q is none of schema, maxNodes, expire, backOffAfter and paused", key)
	}
	if err != nil || !valid {
		return fmt.Errorf("%s must be %s, not %.40q", key, want, value)
	}
	*p = next
	return nil
}

// renewEvery is how old a slot may get before its node renews it.
func (p Policy) renewEvery() time.Duration { return p.Expire / 30 }
