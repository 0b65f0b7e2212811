package lab

import (
	"fmt"
	"os/exec"
)

// SlowdownVariable holds a factor, by which a binary from Build lengthens the
// time limits that users cannot set, such as doctor's. A test sets it so high
// that no load on the machine makes the binary give up on a working server.
const SlowdownVariable = "LAB_SLOWDOWN"

// Build builds hook-sync for tests, from the source tree at the given folder.
func Build(source, binary string) error {
	const setVariable = "-X github.com/hook-sync/hook-sync/internal/kube.slowdownVariable=" + SlowdownVariable
	cmd := exec.Command("go", "build", "-ldflags", "-s -w "+setVariable, "-o", binary, "./cmd/hook-sync")
	cmd.Dir = source
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build hook-sync: %w\n%s", err, out)
	}
	return nil
}
