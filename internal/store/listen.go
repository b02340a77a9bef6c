package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// quietPeriod is how long the listening connection may be silent before it is asked for a sign of life.
const quietPeriod = 2 * time.Second

// CanListen reports whether notifications can reach this store. Through a pooler they cannot.
func (s *Store) CanListen() bool { return s.listen != nil }

// Listen calls heard with the topic of each notification, until ctx ends or the
// connection fails or goes silent.
func (s *Store) Listen(ctx context.Context, heard func(topic string)) error {
	conn, err := s.connectListener(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.PgConn().Conn().Close() }()

	for ask := "listen sluice_wake"; ; ask = "-- ping" {
		asking, cancel := context.WithTimeout(ctx, quietPeriod)
		_, err := conn.Exec(asking, ask)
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

func (s *Store) connectListener(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	config := s.listen.ConnConfig.Copy()
	config.Tracer, config.OnNotification = nil, nil
	harden(config)
	if s.listen.BeforeConnect != nil {
		if err := s.listen.BeforeConnect(ctx, config); err != nil {
			return nil, err
		}
	}
	return pgx.ConnectConfig(ctx, config)
}
