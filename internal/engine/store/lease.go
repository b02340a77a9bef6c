package store

import (
	"context"
	"strings"
	"unicode"

	"github.com/jackc/pgerrcode"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// Renewal is the answer to a renewal. sluice.renew_lease describes it.
type Renewal struct {
	Alive            bool
	Buried           []string
	QuietPredecessor bool
}

// Renew renews a lease and publishes the node's stalls, on a connection that is kept for the lease, within ctx's deadline.
func (s *Store) Renew(ctx context.Context, process int32) (Renewal, error) {
	conn, err := s.lease.Acquire(ctx)
	// A lock shows that the process lives only on a session that lasts as long as it does.
	lock := err == nil && !connect.Pooled(conn.Conn())
	if sqlstate.Is(err, pgerrcode.TooManyConnections) {
		conn, err = s.Pool.Acquire(ctx) // Its place was taken while it was broken.
	}
	if err != nil {
		return Renewal{}, err
	}
	defer conn.Release()
	var r Renewal
	err = connect.On(conn).QueryRow(ctx, `select alive, buried, quiet_predecessor from sluice.renew_lease($1, $2, $3)`, process, lock, ascii(s.Stalls.List())).
		Scan(&r.Alive, &r.Buried, &r.QuietPredecessor)
	return r, err
}

// ascii makes lines that any database can store, so that no error's text can cost a node its lease.
func ascii(lines []string) []string {
	safe := make([]string, len(lines))
	for i, line := range lines {
		safe[i] = strings.Map(func(r rune) rune {
			if r == 0 || r > unicode.MaxASCII {
				return '?'
			}
			return r
		}, line)
	}
	return safe
}
