package pods

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/snap"
)

const nodeField = "spec.nodeName"

// DryRun is the value of --dry-run. It implements pflag.Value.
type DryRun string

// The kinds of run.
const (
	RealRun DryRun = ""
	// ClientDryRun makes the plan and sends nothing that could change a thing.
	ClientDryRun DryRun = "client"
	// ServerDryRun also has the server check each request.
	ServerDryRun DryRun = "server"
)

func (d *DryRun) String() string { return string(*d) }

// Type names the flag's value in help.
func (*DryRun) Type() string { return "mode" }

// Set accepts kubectl's values, and those of a plain switch.
func (d *DryRun) Set(s string) error {
	switch s {
	case "none", "false":
		*d = RealRun
	case "client", "true":
		*d = ClientDryRun
	case "server":
		*d = ServerDryRun
	default:
		return errors.New("use none, client or server")
	}
	return nil
}

// Node is what the pod commands need to know about the node that they run on.
type Node struct {
	Cluster kube.Options
	// Store is needed only by the commands that restart pods.
	Store Store
	// User tells this hook-sync from any other on the node, such as another package's.
	User string
	// Snap is nil on a host.
	Snap *snap.Snap
	// HostPaths are the paths whose pods a restart picks.
	HostPaths []string
	// DefaultPaths are the layout's own among them. The others are listed by the operator or the package.
	DefaultPaths []string
	// LeftToHost is for the DaemonSet. It has the paths whose pods a hook-sync on the host restarts.
	LeftToHost []string
	// NextRevision is for the preview of a snap's file: "current" is about to move to a new revision.
	NextRevision bool
	// AfterSync is for a dry run of a refresh. It has the files that the sync would
	// replace or remove, with the status that a mount of each would then have.
	AfterSync map[string]mounts.Status
}

// Options are what every pod command takes.
type Options struct {
	// Namespace is empty for all. Labels and Fields are selectors in kubectl's syntax.
	Namespace, Labels, Fields string
	// GracePeriod is in seconds. If negative, each pod has its own.
	GracePeriod int64
	// DisableEviction deletes pods, whatever their budgets say.
	DisableEviction bool
	Concurrency     int
	Timeout         time.Duration
	DryRun          DryRun

	// Progress, if set, is called once a second while pods remain.
	Progress func(Progress)
	// Waiting, if set, is told who holds a lock during a long wait.
	Waiting func(holder string)
}

// Progress is how far a command has got.
type Progress struct {
	Done, Total int
	// Next is a pod that is not done.
	Next Outcome
	// WaitingFor, if set, stands for all the above: the pods have gone, and this is what is left.
	WaitingFor string
}

func (o Options) action() Action {
	if o.DisableEviction {
		return Delete
	}
	return Evict
}

func (o Options) check() error {
	switch {
	case o.Concurrency < 1:
		return fmt.Errorf("--concurrency must be 1 or more, not %d", o.Concurrency)
	case o.Timeout <= 0:
		return fmt.Errorf("--timeout must be more than 0, not %s", o.Timeout)
	case o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fmt.Errorf("no namespace can be called %q", o.Namespace)
	}
	if _, err := labels.Parse(o.Labels); err != nil {
		return hint.With(fmt.Errorf("cannot parse the label selector %q: %w", o.Labels, err), "write it as for kubectl: -l app=web,tier!=db")
	}
	_, _, err := splitFields(o.Fields)
	return err
}

// splitFields splits a field selector into its terms about the node and the rest.
func splitFields(selector string) (node fields.Selector, rest string, err error) {
	parsed, err := fields.ParseSelector(selector)
	if err != nil {
		return nil, "", hint.With(fmt.Errorf("cannot parse the field selector %q: %w", selector, err),
			"write it as for kubectl: --field-selector status.phase=Running")
	}
	only := func(aboutNode bool) fields.Selector {
		kept, _ := parsed.Transform(func(field, value string) (string, string, error) { // It fails only if this function does.
			if (field == nodeField) != aboutNode {
				return "", "", nil
			}
			return field, value, nil
		})
		return kept
	}
	return only(true), only(false).String(), nil
}
