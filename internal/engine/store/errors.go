package store

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// errBusy says that someone else had the job locked.
var errBusy = errors.New("the job is locked")

// ErrGone says that a ticket is no longer its job's: the job was cancelled or taken back.
var ErrGone = errors.New("the ticket is no longer the job's")

// Transient reports whether err is of a kind that may pass by itself: a lost or refused connection, a timeout,
// a lock, a deadlock, or a server that is read-only, short of resources or shutting down. Nothing else is tried again.
func Transient(err error) bool {
	if _, unreadable := errors.AsType[pgx.ScanArgError](err); unreadable {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	lost := network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
	return lost || connect.Failed(err) || timedOut(err) || errors.Is(err, errBusy) || errors.Is(err, context.Canceled) ||
		sqlstate.Is(err, "08", pgerrcode.ReadOnlySQLTransaction, "25P", "40", "53", "57", "58")
}

// timedOut reports whether a statement met the node's deadline, or one of the server's.
func timedOut(err error) bool {
	const transactionTimeout = "25P04"
	return !connect.Failed(err) &&
		(errors.Is(err, context.DeadlineExceeded) || sqlstate.Is(err, pgerrcode.QueryCanceled, pgerrcode.LockNotAvailable, transactionTimeout))
}

// persist repeats call until it works, is refused for good, or ctx ends. Meanwhile
// the node is failing at doing, unless it only waits for a job that someone has locked.
func persist[T any](ctx context.Context, s *Store, doing string, call func(context.Context) (T, error)) (T, error) {
	var task *loop.Task
	began, warned := time.Now(), false
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 400*time.Millisecond) {
		tried := time.Now()
		v, err := call(ctx)
		if err == nil || !Transient(err) {
			return v, err
		}
		if task == nil {
			task = s.Stalls.Task(doing)
			defer task.Done()
		}
		if !errors.Is(err, errBusy) {
			task.Note(tried, err)
		} else if task.Done(); !warned && time.Since(began) > loop.Patience {
			warned = true
			s.logger.WarnContext(ctx, "a job waits for an open transaction that has locked it", "task", doing)
		}
		if timedOut(err) {
			ctx = inNextLane(ctx)
		}
		select {
		case <-ctx.Done():
			return v, errors.Join(ctx.Err(), err)
		case <-time.After(wait/2 + rand.N(wait/2)):
		}
	}
}

// Patiently makes one of the calls that start a node, up to three times while it times out. A busy
// database then only delays the start, and one that refuses the node still ends it at once.
func Patiently(ctx context.Context, call func(context.Context) error) error {
	for try := 1; ; try++ {
		trying, cancel := context.WithTimeout(ctx, sweepTimeout)
		err := call(trying)
		cancel()
		slow := timedOut(err) || errors.Is(err, context.DeadlineExceeded) // The latter takes in a slow connect.
		if !slow || try == 3 || ctx.Err() != nil {
			return err
		}
	}
}

// longestText is how many bytes of a reason are kept.
const longestText = 4000

// text makes a worker's words fit to be stored.
func text(s string) string {
	if len(s) > longestText {
		s = s[:longestText] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
