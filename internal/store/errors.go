package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// errBusy says that someone else had the job locked.
var errBusy = errors.New("the job is locked")

// ErrGone says that a ticket is no longer its job's: the job was cancelled or taken back.
var ErrGone = errors.New("the ticket is no longer the job's")

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func inClass(err error, classes ...string) bool {
	state := sqlState(err)
	for _, class := range classes {
		if strings.HasPrefix(state, class) {
			return true
		}
	}
	return false
}

// Unstorable reports whether the database refused a value as data, or as past its limits.
func Unstorable(err error) bool { return inClass(err, "22", "54") }

// Transient reports whether err may pass by itself: a lost or refused connection,
// a deadlock, a server that is read-only, short of resources or shutting down.
func Transient(err error) bool {
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	return refused || sqlState(err) == "" || inClass(err, "08", "25006", "40", "53", "55P03", "57", "58")
}

// persist repeats call until it works, is refused for good, or ctx ends.
func persist[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 400*time.Millisecond) {
		v, err := call()
		if err == nil || errors.Is(err, ErrGone) || !Transient(err) {
			return v, err
		}
		select {
		case <-ctx.Done():
			return v, errors.Join(ctx.Err(), err)
		case <-time.After(wait/2 + rand.N(wait/2)):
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
