package pods

import (
	"context"
	"fmt"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// Uncordon lifts a cordon that hook-sync set, and with force anyone's.
func Uncordon(ctx context.Context, local Node, o Options, force bool) (*Result, error) {
	return run(ctx, local, o, func(ctx context.Context, c *command) error {
		if err := c.connectToNode(ctx); err != nil {
			return err
		}
		c.result.Cordon = CordonAbsent
		err := c.uncordon(ctx, func(had cordon) cordon {
			if had.owner == someoneElse && !force {
				return had
			}
			return cordon{}
		})
		if c.result.Cordon == CordonKept {
			err = hint.With(fmt.Errorf("cannot uncordon node %q: someone else cordoned it", c.result.Node),
				"if they are done with it, add --force")
		}
		return err
	})
}
