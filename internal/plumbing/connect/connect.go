// Package connect is the one way in which Sluice opens a connection.
//
// A pool from [Open] finds the server that takes writes, lets go of connections that are
// refused one, and overrides the defaults that would change what a statement does. It does that
// for the session where the session is its own, and for each transaction behind a pooler.
// So statements go to a pool through [To], and to a connection or a transaction through [On].
package connect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Use says what a pool is for, which decides the servers that it takes and the defaults that it overrides.
type Use int

const (
	// Requests are those of the API and the commands. While no server takes writes, they can still read.
	Requests Use = iota
	// Node is a node's own work.
	Node
	// Migrations change the schema.
	Migrations
	// UserSQL is what SQL workers and conditions run in Sluice's database. It keeps the defaults that its author expects.
	UserSQL
	// Elsewhere is [UserSQL] on a URL of its own, which may be a standby for good.
	Elsewhere
)

func (u Use) mustWrite() bool  { return u == Node || u == Migrations }
func (u Use) runsOwnSQL() bool { return u != UserSQL && u != Elsewhere }

// Options are the choices of [Open].
type Options struct {
	Use Use
	// Size is the most connections that the pool has. Zero leaves its sizes as they are configured.
	Size int
	// Pooler says that there is a pooler in transaction mode, whether or not it shows.
	Pooler bool
	// Keep has connections stay open however old or idle, since the server may have no room for new ones.
	Keep bool
}

// setupTimeout bounds the statements that make a new connection ready.
const setupTimeout = 5 * time.Second

// Open returns a pool with base's address, credentials and hooks. It connects when first used.
func Open(base *pgxpool.Config, options Options) (*pgxpool.Pool, error) {
	if earlier, ok := base.ConnConfig.Tracer.(*opener); ok {
		base, options.Pooler = earlier.base, options.Pooler || earlier.pooled.Load()
	}
	o := &opener{base: base, use: options.Use}
	o.pooled.Store(options.Pooler)

	config := base.Copy()
	config.BeforeConnect, config.AfterConnect, config.PrepareConn = o.beforeConnect, o.afterConnect, o.prepareConn
	config.ConnConfig.Tracer = o
	config.PingTimeout = cmp.Or(config.PingTimeout, time.Second)
	if options.Size > 0 {
		config.MaxConns, config.MinConns, config.MinIdleConns = int32(options.Size), 0, 0
	}
	patience := 10 * time.Second
	if o.use == Node {
		config.MaxConnIdleTime = time.Minute
	}
	if o.use == Node || severalHosts(config.ConnConfig) {
		patience = 3 * time.Second
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, patience)
	if options.Keep {
		const forever = 100 * 365 * 24 * time.Hour
		config.MaxConnLifetime, config.MaxConnIdleTime = forever, forever
	}
	var err error
	o.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return o.pool, err
}

// Opened reports whether pool is from [Open].
func Opened(pool *pgxpool.Pool) bool {
	_, ok := pool.Config().ConnConfig.Tracer.(*opener)
	return ok
}

// Pooled reports whether a connection from [Open] goes through a pooler. If so,
// nothing may be done on it that outlasts a transaction.
func Pooled(conn *pgx.Conn) bool { return sessionOf(conn.PgConn()).pooled }

// BehindPooler reports whether a pool from [Open] was told of a pooler, or has met one.
func BehindPooler(pool *pgxpool.Pool) bool {
	o, ok := pool.Config().ConnConfig.Tracer.(*opener)
	return ok && o.pooled.Load()
}

// Failed reports whether err says that no connection could be had, so that no statement was sent.
func Failed(err error) bool {
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	_, unready := errors.AsType[setupError](err)
	return refused || unready
}

// setupError is from one of the application's hooks, or from making a connection ready.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// opener is the hooks of one pool.
type opener struct {
	base   *pgxpool.Config
	use    Use
	pool   *pgxpool.Pool
	pooled atomic.Bool
}

func (o *opener) beforeConnect(ctx context.Context, config *pgx.ConnConfig) error {
	if o.base.BeforeConnect != nil {
		if err := o.base.BeforeConnect(ctx, config); err != nil {
			return setupError{err}
		}
	}
	setStartupParameters(config.RuntimeParams, o.use)
	config.OnNotification = nil
	config.OnPgError = o.onRefusal(config.OnPgError)

	pooled := o.pooled.Load()
	if pooled || config.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		// This mode names no statement, and still knows each parameter's type.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		config.DescriptionCacheCapacity = cmp.Or(config.DescriptionCacheCapacity, 512)
	}
	mustWrite := o.use.mustWrite() || config.ValidateConnect == nil && severalHosts(config) && hasPrimary(ctx, config)
	theirs := config.ValidateConnect
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		s, err := examine(ctx, conn, o.use, config.RuntimeParams)
		switch {
		case err != nil:
			return err
		case s.readOnly && mustWrite:
			return errReadOnly
		}
		s.surprised, s.pooled = s.pooled && !pooled, s.pooled || pooled
		conn.CustomData()[sessionKey] = s
		if theirs != nil {
			return theirs(ctx, conn)
		}
		return nil
	}
	return nil
}

var errReadOnly = errors.New("the server is a standby, or default_transaction_read_only is on: list the primary in the URL, or turn that off")

func severalHosts(config *pgx.ConnConfig) bool {
	return slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port })
}

// hasPrimary reports whether any of the hosts takes writes.
func hasPrimary(ctx context.Context, config *pgx.ConnConfig) bool {
	scout := config.Config.Copy()
	scout.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	conn, err := pgconn.ConnectConfig(ctx, scout)
	if err == nil {
		_ = conn.Close(ctx)
	}
	return err == nil
}

func (o *opener) afterConnect(ctx context.Context, conn *pgx.Conn) error {
	s := sessionOf(conn.PgConn())
	if s.surprised {
		o.pooled.Store(true)
		return nil // prepareConn has it replaced.
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if o.base.AfterConnect != nil {
		if err := o.base.AfterConnect(ctx, conn); err != nil {
			return setupError{err}
		}
	}
	if err := s.apply(ctx, conn.PgConn()); err != nil {
		return setupError{err}
	}
	return nil
}

func (o *opener) prepareConn(ctx context.Context, conn *pgx.Conn) (bool, error) {
	switch theirs, older := o.base.PrepareConn, o.base.BeforeAcquire; { //nolint:staticcheck // Applications still set it.
	case sessionOf(conn.PgConn()).surprised:
		return false, nil
	case theirs != nil:
		usable, err := theirs(ctx, conn)
		if err != nil {
			err = setupError{err}
		}
		return usable, err
	default:
		return older == nil || older(ctx, conn), nil
	}
}

// onRefusal drops all of the pool's connections when one shows that what was found at its start
// no longer holds: the server has stopped taking writes, or the default isolation behind a pooler has changed.
func (o *opener) onRefusal(theirs pgconn.PgErrorHandler) pgconn.PgErrorHandler {
	return func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == pgerrcode.ReadOnlySQLTransaction || err.Code == pgerrcode.SerializationFailure && o.use.runsOwnSQL() && o.pooled.Load() {
			o.pool.Reset()
		}
		return theirs == nil || theirs(conn, err)
	}
}

// TraceQueryStart implements [pgx.QueryTracer].
func (*opener) TraceQueryStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if sessionOf(conn.PgConn()).local != nil && plainBegin.MatchString(data.SQL) {
		return context.WithValue(ctx, beginKey{}, data.SQL)
	}
	return ctx
}

type beginKey struct{}

// TraceQueryEnd implements [pgx.QueryTracer].
func (o *opener) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	if begin, ok := ctx.Value(beginKey{}).(string); ok && data.Err == nil {
		followBegin(ctx, conn.PgConn(), begin)
	}
	o.noteSilence(conn, data.Err)
}

// TraceBatchStart implements [pgx.BatchTracer].
func (*opener) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

// TraceBatchQuery implements [pgx.BatchTracer].
func (*opener) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

// TraceBatchEnd implements [pgx.BatchTracer].
func (o *opener) TraceBatchEnd(_ context.Context, conn *pgx.Conn, data pgx.TraceBatchEndData) {
	o.noteSilence(conn, data.Err)
}

// noteSilence drops all of a node's connections when one turns out to be silent, since its neighbours will be too.
func (o *opener) noteSilence(conn *pgx.Conn, err error) {
	if o.use == Node && errors.Is(err, context.DeadlineExceeded) && conn.IsClosed() {
		o.pool.Reset()
	}
}

// TraceRelease implements [pgxpool.ReleaseTracer].
func (o *opener) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	switch conn := data.Conn.PgConn(); {
	case conn.IsClosed() && o.use == Node:
		// pgx would otherwise keep the connection's place in the pool while it waits for a goodbye.
		_ = conn.Conn().Close()
	case sessionOf(conn).readOnly && o.use != Elsewhere:
		// The next caller may have a write, and by then there may be a server that takes it.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = conn.Close(ctx)
	}
}
