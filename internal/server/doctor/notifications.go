package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// echoTimeout is how long a notification has to arrive.
const echoTimeout = 3 * time.Second

var errSilent = errors.New("one was sent and never came")

// notifications sends one along the way that a node's would take.
func (d Doctor) notifications(ctx context.Context) ([]Finding, error) {
	const polling = ", so a job may wait 125 ms longer to start"
	found, err := each(ctx, d.Pool, func(struct{}) Finding {
		return Finding{false, "sluice.notify is off for this role or database" + polling,
			"reset it with ALTER ROLE or ALTER DATABASE, and set it only in sessions that use PREPARE TRANSACTION"}
	}, `select where lower(current_setting('sluice.notify', true)) in ('off', 'false', 'no', '0')`)

	switch {
	case err != nil:
		return nil, err
	case d.ListenURL != "":
		const cure = "point database.listen_url straight at the primary, past any pooler, and at the same database"
		listener, err := connect.Parse(d.ListenURL)
		if err != nil { // The parser's message may quote part of a password.
			return append(found, Finding{true, "database.listen_url is not a connection string, so no node can start", cure}), nil
		}
		if err := d.echo(ctx, listener); err != nil {
			found = append(found, Finding{false, fmt.Sprintf("notifications do not arrive at database.listen_url%s: %v", polling, err), cure})
		}
	case d.Pooler || connect.BehindPooler(d.Pool):
		found = append(found, Finding{false, "notifications do not pass through a pooler" + polling,
			"if that matters, set database.listen_url to a direct address"})
	default:
		// A pooler that does not show itself loses a node's prepared statements and session settings too.
		err = d.echo(ctx, d.Pool.Config())
		if errors.Is(err, errSilent) {
			return append(found, Finding{true, "notifications do not arrive, as happens through a pooler in transaction mode",
				"set database.pooler to true and database.listen_url to a direct address, or connect directly"}), nil
		}
	}
	return found, err
}

// echo notifies through the pool and listens elsewhere. The channel is used only
// once, because a pooler may leave one of its connections listening for good.
func (d Doctor) echo(ctx context.Context, listener *pgxpool.Config) error {
	connecting, cancel := context.WithTimeout(ctx, checkTimeout/3)
	defer cancel()
	pool, err := connect.Open(listener, connect.Options{Use: connect.Node, Size: 1})
	if err != nil {
		return err
	}
	defer pool.Close()
	acquired, err := pool.Acquire(connecting)
	if err != nil {
		return err
	}
	conn := acquired.Hijack()
	defer conn.Close(ctx)

	channel := "sluice_doctor_" + rand.Text()
	if _, err := conn.Exec(ctx, "listen "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return err
	}
	if _, err := connect.To(d.Pool).Exec(ctx, `select pg_notify($1, '')`, channel); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, echoTimeout)
	defer cancel()
	if _, err = conn.WaitForNotification(waiting); err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return errSilent
	}
	return err
}
