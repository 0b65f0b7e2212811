package stored

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestWaitForALiveHolderNamesItAndEnds(t *testing.T) {
	l := Lock{State: t.TempDir(), Name: "sync", Wait: 20 * time.Millisecond}
	release, err := l.Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_, takeErr := l.Take(t.Context())
	_, shareErr := l.Share(t.Context())
	for _, err := range []error{takeErr, shareErr} {
		if !errors.Is(err, ErrBusy) || !strings.Contains(err.Error(), fmt.Sprintf("process %d (", os.Getpid())) {
			t.Errorf("%v", err)
		}
	}
	release()
	if release, err = l.Take(t.Context()); err != nil {
		t.Fatal(err)
	}
	release()
}
