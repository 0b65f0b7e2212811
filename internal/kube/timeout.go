package kube

import (
	"os"
	"strconv"
	"time"
)

// slowdownVariable is empty in every build but the tests'. They set it with
// "-ldflags -X" to the name of an environment variable that holds a factor.
var slowdownVariable string

// FixedTimeout returns a time limit that users cannot set. In the tests' build
// it is longer, so that a busy machine is not taken for a server that hangs.
func FixedTimeout(limit time.Duration) time.Duration {
	factor, err := strconv.Atoi(os.Getenv(slowdownVariable))
	if err != nil {
		return limit
	}
	return limit * time.Duration(factor)
}
