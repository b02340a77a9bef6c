package store

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// quietPeriod is how long the listening connection may be silent before it is asked for a sign of life.
const quietPeriod = 2 * time.Second

// CanListen reports whether notifications can reach this store. Through a pooler they cannot.
func (s *Store) CanListen() bool {
	return s.config.ListenURL != "" || !connect.BehindPooler(s.Pool.Pool)
}

// Listen calls heard with the topic of each notification, until ctx ends or the
// connection fails or goes silent.
func (s *Store) Listen(ctx context.Context, heard func(topic string)) error {
	connecting, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	acquired, err := s.listen.Acquire(connecting)
	if err != nil {
		return err
	}
	conn := acquired.Hijack()
	defer func() { _ = conn.PgConn().Conn().Close() }()
	// The listen URL is taken at its word, since a pooler in session mode looks like any other.
	if connect.Pooled(conn) && s.config.ListenURL == "" {
		return errors.New("notifications do not pass through a pooler: give the node a direct listen URL")
	}

	for statement := "listen sluice_wake"; ; statement = "-- ping" {
		asking, cancel := context.WithTimeout(ctx, quietPeriod)
		_, err := conn.Exec(asking, statement)
		cancel()
		for err == nil {
			waiting, cancel := context.WithTimeout(ctx, quietPeriod)
			notification, waitErr := conn.WaitForNotification(waiting)
			cancel()
			if errors.Is(waitErr, context.DeadlineExceeded) && !conn.IsClosed() {
				break
			} else if err = waitErr; err == nil {
				heard(notification.Payload)
			}
		}
		if err != nil {
			return err
		}
	}
}
