package status

import (
	"context"
	"errors"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// waitTimeout bounds each wait for another process.
const waitTimeout = 3 * time.Second

// Reporter tells of this node's state. The zero value is ready, and a daemon
// keeps one for its lifetime.
type Reporter struct {
	survey    survey
	publisher Publisher
}

// Report brings the metrics file, the snap's health and the Node up to date, and
// returns an error for each that it could not. With no news, or with state of a
// newer schema, it writes nothing. applied, if not nil, is the plan of a sync
// that has just ended, and spares hashing the hooks again.
func (r *Reporter) Report(ctx context.Context, s *config.Settings, applied *sync.Plan) []error {
	return r.reportAt(ctx, s, applied, time.Now())
}

func (r *Reporter) reportAt(ctx context.Context, s *config.Settings, applied *sync.Plan, now time.Time) (failures []error) {
	if s.MetricsFile == "" && !inSnap(s) && !r.canPublish(s) {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, waitTimeout)
	o, err := r.survey.observe(waiting, s, applied, now)
	cancel()
	if errors.Is(err, stored.ErrNewer) {
		return nil // The refresh has said so.
	} else if err != nil {
		return []error{err}
	}
	for _, err := range []error{writeMetrics(ctx, s, o), updateSnap(ctx, s, o.snapHealth(), false), r.publisher.Publish(ctx, s, o.News, now)} {
		if err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// canPublish spares a machine that is no node the survey.
func (r *Reporter) canPublish(s *config.Settings) bool {
	if !s.Publish.Enabled || !r.survey.until.IsZero() {
		return s.Publish.Enabled
	}
	_, err := kube.FindCredentials(s.Cluster())
	return !errors.Is(err, kube.ErrNoCredentials)
}

// takeTurn guards the files that both a refresh and the daemon write.
func takeTurn(ctx context.Context, s *config.Settings) (release func(), err error) {
	return stored.Lock{State: s.State, Name: "health", Wait: waitTimeout}.Take(ctx)
}
