package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	// publishTimeout is all that a hanging server may cost a refresh or a pass.
	publishTimeout = 3 * time.Second
	// recheck is how long we trust that the Node still holds what we put there.
	// One that was deleted and registered again has lost it.
	recheck = 10 * time.Minute
	// The pause after a failure doubles up to a limit, which is longer if the server refused.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	refusedPause = time.Minute
)

// News is all that a node has to tell.
type News struct {
	Status      Status
	Certificate serving.Certificate
	// Round is the last round, or nil.
	Round *pods.Round
}

// Publisher keeps the Node up to date. The zero value is ready, and a daemon
// keeps one for its lifetime.
type Publisher struct {
	// checked is when we last saw the Node hold what we remember.
	checked time.Time

	failure error
	pause   time.Duration
	retry   time.Time
}

// memory is what was last published, so that no news costs no connection.
type memory struct {
	stored.Header
	Time time.Time `json:"time"`
	// Credentials is the kubeconfig's path. Identity changes if that file does, as at a new join.
	Credentials string               `json:"credentials"`
	Identity    string               `json:"identity"`
	Addresses   []corev1.NodeAddress `json:"addresses,omitempty"`
	Annotation  string               `json:"annotation"`
	Conditions  []condition          `json:"conditions"`
	Announced   announced            `json:"announced"`
}

func memoryFile(s *config.Settings) string { return filepath.Join(s.State, "published.json") }

// recall counts a damaged file as none: the Node itself says what is published.
func recall(s *config.Settings) (m memory, err error) {
	if err = stored.ReadFile(memoryFile(s), &m); errors.Is(err, fs.ErrNotExist) || errors.Is(err, stored.ErrDamaged) {
		return memory{}, nil
	}
	return m, err
}

// with returns the memory as it would be after publishing the news.
func (m memory) with(s *config.Settings, news News, now time.Time) (next memory, err error) {
	m.Identity = fmt.Sprintf("%q %q", s.Kubeconfig.Value, s.Node.Value)
	if info, err := os.Stat(m.Credentials); err == nil && info.Mode().IsRegular() {
		m.Identity += " " + info.ModTime().UTC().Format(time.RFC3339Nano)
	}
	m.Conditions = []condition{news.Status.Bounded().condition(3), certificateCondition(news.Certificate.Judge(now, m.Addresses))}
	m.Announced, _ = m.Announced.with(news)
	m.Annotation, err = news.Status.encode()
	return m, err
}

// Publish writes what has changed. With no change it opens no connection,
// except to look at the Node every few minutes. With publishing off or no
// credentials at all, it does nothing. After a failure it pauses, and returns
// that failure meanwhile.
func (p *Publisher) Publish(ctx context.Context, s *config.Settings, news News, now time.Time) error {
	if !s.Publish.Enabled {
		return nil
	}
	if p.failure != nil && now.Before(p.retry) {
		return p.failure
	}
	err := p.publish(ctx, s, news, now)
	if err == nil || errors.Is(err, kube.ErrNoCredentials) {
		p.failure, p.pause = nil, 0
		return nil
	}
	limit := longestPause
	if !kube.Temporary(err) {
		limit = refusedPause
		err = hint.With(err, `"hook-sync doctor" says more; "publish: {enabled: false}" in the config turns this off`)
	}
	p.pause = min(max(2*p.pause, firstPause), limit)
	p.failure, p.retry = fmt.Errorf("the Node does not show this node's state yet: %w", err), now.Add(p.pause)
	return p.failure
}

func (p *Publisher) publish(ctx context.Context, s *config.Settings, news News, now time.Time) error {
	last, err := recall(s)
	if err != nil {
		return err
	}
	next, err := last.with(s, news, now)
	// A failure may have left part of other news on the Node.
	trusted := p.failure == nil && (now.Sub(last.Time).Abs() < recheck || now.Sub(p.checked) < recheck)
	if err != nil || trusted && reflect.DeepEqual(next, last) {
		return err
	}
	credentials, err := kube.FindCredentials(s.Cluster())
	if err != nil {
		return err
	}
	if err := within(ctx, publishTimeout, func(ctx context.Context) error { return deliver(ctx, s, credentials, news, now) }); err != nil {
		return err
	}
	p.checked = now
	return nil
}

// within does not wait for work that overstays, as a credential plugin can.
// That work keeps the lock, so no more of it piles up.
func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit + time.Second):
		return fmt.Errorf("the credentials or the API server gave no answer: %w", context.DeadlineExceeded)
	}
}

// deliver holds a lock, or a refresh and the daemon would both announce the same news.
func deliver(ctx context.Context, s *config.Settings, credentials *kube.Credentials, news News, now time.Time) error {
	release, err := stored.Lock{State: s.State, Name: "publish", Wait: publishTimeout}.Take(ctx)
	if err != nil {
		return err
	}
	defer release()
	last, err := recall(s)
	if err != nil {
		return err
	}
	node, err := openNode(ctx, s, credentials)
	if err != nil {
		return err
	}
	defer node.client.Close()

	next := last
	next.Credentials, next.Addresses = credentials.Path, slices.Clone(node.Status.Addresses)
	if next, err = next.with(s, news, now); err != nil {
		return err
	}
	if err := cmp.Or(node.annotate(ctx, next.Annotation), node.setConditions(ctx, next.Conditions, now)); err != nil {
		return err
	}
	_, events := last.Announced.with(news)
	// Events that the server refuses are given up, not sent for ever.
	refused := node.announce(ctx, events, last.Time, now)
	if kube.Temporary(refused) || reflect.DeepEqual(next, last) {
		return refused
	}
	next.Time = now.UTC()
	return cmp.Or(stored.WriteFile(memoryFile(s), &next), refused)
}
