package mcp

import (
	"context"
	"time"
)

const (
	// pingLimit is how long a child process has to show that it is there.
	pingLimit = 2 * time.Second
	// expiriesToRestart is for a server that answers pings though its tool is stuck, as behind a lock.
	expiriesToRestart = 3
)

// watch takes in how a call to a child process ended, and retires the session if the child hangs. The next call then starts another.
func (s *session) watch(unanswered bool, deadline time.Time) {
	switch {
	case !unanswered:
		s.expiries.Store(0)
	case !time.Now().Before(deadline) && s.expiries.Add(1) >= expiriesToRestart:
		s.retire()
	case !s.pinging.Swap(true):
		go s.ping()
	}
}

// ping retires the session unless the server answers. A refusal is an answer: the latest protocol has no ping.
func (s *session) ping() {
	defer s.pinging.Store(false)
	ctx, cancel := context.WithTimeout(s.serving, pingLimit)
	defer cancel()
	if err := s.client.Ping(ctx, nil); err != nil && ctx.Err() != nil {
		s.retire()
	}
}
