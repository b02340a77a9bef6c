// Package store is a node's way to the database. Each method calls one of the
// transitions that the migrations define, on a private pool and under a deadline
// of its own, so that neither a busy application nor a silent connection can
// keep a node from settling.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// CallTimeout bounds an ordinary call, from the client's side.
	CallTimeout = 5 * time.Second
	// sweepTimeout bounds a call that may read a whole backlog.
	sweepTimeout = 30 * time.Second
)

// Config says how a node reaches the database.
type Config struct {
	// Base gives the address, the credentials and the connection hooks.
	Base *pgxpool.Config
	// Node names the node in events.
	Node string
	// Pooler says that connections go through a pooler in transaction mode.
	Pooler bool
	// ListenURL is a direct address for notifications, if Base is not one.
	ListenURL string
}

// Store is safe for concurrent use.
type Store struct {
	config Config
	// Pool runs every transition. Claims, whose commits need not wait for the disk, use ClaimPool.
	Pool, ClaimPool *pgxpool.Pool
	lease           *pgxpool.Pool
	listen          *pgxpool.Config

	// reading bounds the large reads, which must leave the pool to transitions.
	reading chan struct{}

	starts    sync.Map // Runner to *batcher[starting, started]
	successes *batcher[success, bool]
	decisions *batcher[Decision, Status]
}

// Open returns a store. It connects when first used.
func Open(config Config) (*Store, error) {
	s := &Store{config: config, reading: make(chan struct{}, 3)}
	s.successes = newBatcher(s.succeed, func(s success) int { return len(s.output) })
	s.decisions = newBatcher(s.settle, Decision.size)

	var err error
	if config.ListenURL != "" {
		if s.listen, err = pgxpool.ParseConfig(config.ListenURL); err != nil {
			return nil, errors.New("the listen URL is not a PostgreSQL connection string")
		}
	} else if !config.Pooler {
		s.listen = config.Base
	}
	// A claim that a crash of the database loses is harmless: the start that follows it is fenced, and flushes it.
	const claiming = "set synchronous_commit = off;"
	if s.Pool, err = s.open(8, ""); err == nil {
		if s.ClaimPool, err = s.open(3, claiming); err == nil {
			s.lease, err = s.open(1, "")
		}
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("database: %w", err)
	}
	return s, nil
}

// sessionSettings keep a plan that was cached while the tables were empty from scanning them once they fill,
// and a reply to a node that has frozen from holding its locks for long.
const sessionSettings = `set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
	set tcp_user_timeout = '10s'; set default_transaction_isolation = 'read committed'`

func (s *Store) open(size int32, settings string) (*pgxpool.Pool, error) {
	config := s.config.Base.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.PingTimeout = time.Second
	config.MaxConnIdleTime = time.Minute
	harden(config.ConnConfig)
	if s.config.Pooler {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	} else {
		theirs := config.AfterConnect
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			ctx, cancel := context.WithTimeout(ctx, CallTimeout)
			defer cancel()
			if theirs != nil {
				if err := theirs(ctx, conn); err != nil {
					return err
				}
			}
			_, err := conn.Exec(ctx, settings+sessionSettings)
			return err
		}
	}
	watch := &resetter{}
	config.ConnConfig.Tracer = watch
	var err error
	watch.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return watch.pool, err
}

// harden makes a connection pass over a host that is silent or read-only.
func harden(config *pgx.ConnConfig) {
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 3 * time.Second
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
}

// resetter drops all of a pool's connections when one turns out to be silent or
// on a read-only server, since its neighbours will be too.
type resetter struct{ pool *pgxpool.Pool }

func (*resetter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (r *resetter) TraceQueryEnd(_ context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	const readOnly = "25006"
	if data.Err == nil {
		return
	}
	if conn.IsClosed() {
		// pgx would otherwise keep the connection's place in the pool while it waits for a goodbye.
		_ = conn.PgConn().Conn().Close()
	}
	if errors.Is(data.Err, context.DeadlineExceeded) || sqlState(data.Err) == readOnly {
		r.pool.Reset()
	}
}

// Close closes the connections, and waits at most a second for silent ones.
func (s *Store) Close() {
	var closing sync.WaitGroup
	for _, pool := range []*pgxpool.Pool{s.Pool, s.ClaimPool, s.lease} {
		if pool != nil {
			closing.Go(pool.Close)
		}
	}
	closed := make(chan struct{})
	go func() {
		closing.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// row runs a statement that returns one row, into dest.
func (s *Store) row(ctx context.Context, limit time.Duration, sql string, args []any, dest ...any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.Pool.QueryRow(ctx, sql, args...).Scan(dest...)
}

// value runs a statement that returns one value.
func value[T any](ctx context.Context, s *Store, limit time.Duration, sql string, args ...any) (T, error) {
	var v T
	err := s.row(ctx, limit, sql, args, &v)
	return v, err
}

// large is value for a result that may be large. It outlasts outages.
func large[T any](ctx context.Context, s *Store, sql string, args ...any) (T, error) {
	return persist(ctx, func() (v T, err error) {
		select {
		case s.reading <- struct{}{}:
			defer func() { <-s.reading }()
		case <-ctx.Done():
			return v, ctx.Err()
		}
		v, err = value[T](ctx, s, sweepTimeout, sql, args...)
		return v, goneIfMissing(err)
	})
}

// CheckIsolation returns an error unless transitions run at read committed, which their locking
// relies on. Behind a pooler a node cannot set that for its own sessions.
func (s *Store) CheckIsolation(ctx context.Context) error {
	level, err := value[string](ctx, s, CallTimeout, `select current_setting('transaction_isolation')`)
	if err == nil && level != "read committed" {
		return fmt.Errorf("transactions through the pooler are %s, and a node needs read committed: "+
			"give the node a role with `alter role ... set default_transaction_isolation = 'read committed'`", level)
	}
	return err
}

func (s *Store) exec(ctx context.Context, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	_, err := s.Pool.Exec(ctx, sql, args...)
	return err
}
