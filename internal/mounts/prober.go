package mounts

import "time"

// probeTimeout is how long a path may take to answer.
const probeTimeout = 2 * time.Second

// prober looks at host paths without waiting for a filesystem that hangs, as one
// on a dead NFS server does. Such a path must not hide the other mounts.
type prober struct {
	// look stands in for identify in tests.
	look func(name string) identity
	// waiting has the probes that have not come back. A path gets only one at a time.
	waiting map[string]chan identity
}

func (p *prober) identify(name string) (id identity, answered bool) {
	if earlier, stuck := p.waiting[name]; stuck && len(earlier) == 0 {
		return identity{}, false
	}
	delete(p.waiting, name)
	look, answer := p.look, make(chan identity, 1)
	if look == nil {
		look = identify
	}
	go func() { answer <- look(name) }()
	select {
	case id := <-answer:
		return id, true
	case <-time.After(probeTimeout):
		if p.waiting == nil {
			p.waiting = map[string]chan identity{}
		}
		p.waiting[name] = answer
		return identity{}, false
	}
}
