package api

import (
	"fmt"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/internal/server/auth"
)

// A room bounds the requests of one kind that wait at a node, in such a way that no one caller can fill it.
type room struct {
	// what names the requests.
	what string
	// share is how many a caller may have. A confined caller has a tenth of that, and all together twice that.
	share int

	mu    sync.Mutex
	total int
	held  map[string]int
}

func newRoom(what string, share int) *room {
	return &room{what: what, share: share, held: map[string]int{}}
}

// enter takes a place for c, until leave is called.
func (r *room) enter(c auth.Caller) (leave func(), err error) {
	key, share := c.Key(), r.share
	if c.Confined() {
		share /= 10
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.held[key] >= share:
		return nil, huma.Error429TooManyRequests(fmt.Sprintf("this caller has %d %s at this node already: try later, or at another", share, r.what))
	case r.total >= 2*r.share:
		return nil, huma.Error429TooManyRequests(fmt.Sprintf("this node has %d %s already: try later, or at another", r.total, r.what))
	}
	r.total++
	r.held[key]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.total--
		if r.held[key]--; r.held[key] == 0 {
			delete(r.held, key)
		}
	}, nil
}
