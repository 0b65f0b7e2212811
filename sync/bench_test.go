package sync

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
)

// BenchmarkRun is for profiles. "make bench" has the comparisons.
func BenchmarkRun(b *testing.B) {
	for _, work := range []struct{ hooks, changed int }{{8, 8}, {1000, 0}, {1000, 100}} {
		b.Run(fmt.Sprintf("%d of %d", work.changed, work.hooks), func(b *testing.B) {
			n := newNode(b, b.TempDir())
			n.open = nil
			var dirs [2]string
			for version := range dirs {
				files := tree{}
				for i := range work.hooks {
					files[fmt.Sprint("a.d/", i)] = fmt.Sprint(i, i < work.changed && version == 1, strings.Repeat(".", 4085))
				}
				dirs[version] = n.ship(files, labelled("1")).Shipped.Dir
			}
			turn := 0
			run := func() {
				var err error
				n.Shipped, err = hooks.Open(dirs[turn%2*min(work.changed, 1)])
				must(b, err)
				n.mustWork(Run(b.Context(), n.Options))
				must(b, n.Shipped.Close())
				turn++
			}
			for range keptChanges + 2 {
				run()
			}
			for b.Loop() {
				run()
			}
		})
	}
}
