package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// Retry sends a request up to three times, if it fails for a temporary reason or is a
// list that the server forgot halfway. It does not try again if the server is down:
// inside a snap's post-refresh hook it always is, and stays so.
func Retry(request func() error) error {
	return retry.OnError(wait.Backoff{Steps: 3, Duration: 100 * time.Millisecond, Factor: 4}, func(err error) bool {
		return apierrors.IsResourceExpired(err) || Temporary(err) && !Down(err) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
	}, request)
}

// RetryOnConflict is Retry for a function that reads an object and writes it back. It
// also begins again if someone else has written the object in between.
func RetryOnConflict(change func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.3, Jitter: 1}, func() error { return Retry(change) })
}
