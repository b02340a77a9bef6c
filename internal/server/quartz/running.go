package quartz

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Silence is how long an idle instance can go unseen: it looks for triggers every 30 s, and PostgreSQL may count that 10 s late.
const Silence = 41 * time.Second

var errPolled = errors.New("the store is in use, and both Quartz and Sluice would fire its triggers: something keeps reading them, " +
	"as Quartz does while it is running. Stop the application first, and any monitor that queries its table of triggers")

// instance is a JVM of Quartz's that the store shows to be alive.
type instance struct {
	Scheduler, Name, Sign string
	// Seconds is how long the sign lasts if the JVM has stopped.
	Seconds int64
}

// An instance of a cluster checks in, and Quartz takes it for dead 7.5 s after it should have. Any instance acquires a
// trigger up to half a minute before it fires it. Neither row is deleted when a JVM dies, so only their times tell.
const instancesSQL = `
	select sched_name, instance_name, sign, ceil(until / 1000.0 - extract(epoch from now()))::bigint
	from (select sched_name, instance_name, 'has just checked in', last_checkin_time + checkin_interval + 7500 from {prefix}scheduler_state
	      union all
	      select sched_name, instance_name, 'is firing a trigger', greatest(fired_time, sched_time) + 5000 from {prefix}fired_triggers
	) signs (sched_name, instance_name, sign, until)
	where until > 1000 * extract(epoch from now()) order by until desc`

// CheckStopped returns an error if Quartz is running on the store, as far as its tables show.
func (store Store) CheckStopped() error {
	if len(store.instances) == 0 {
		return nil
	}
	i := store.instances[0]
	return fmt.Errorf("the store is in use, and both Quartz and Sluice would fire its triggers: instance %q of scheduler %q is running, and %s. "+
		"Stop the application first; if you just have, import in %d s", i.Name, i.Scheduler, i.Sign, i.Seconds)
}

// Watch finds a running instance that [Store.CheckStopped] cannot: one that is not clustered, and has nothing due.
// It writes nothing, but PostgreSQL counts its scans of the triggers. Watch before [Read], whose own scans count too.
type Watch struct {
	Source *pgxpool.Pool
	Prefix string
	// Scheduler is the only one that is imported, or empty.
	Scheduler string

	moved []string
}

// AskMoved leaves out of the watch the schedulers that run on Sluice already.
func (w *Watch) AskMoved(ctx context.Context, target *pgxpool.Pool) error {
	return target.QueryRow(ctx, `select array(select substr(worker, length('quartz:') + 1) from sluice.live_serving where worker like 'quartz:%')`).Scan(&w.moved)
}

// The scans of a scheduler that is not imported cannot be told from the rest. Another role's sessions show no state.
const mayRunSQL = `
	select exists (select from pg_stat_activity
	               where datname = current_database() and application_name = 'PostgreSQL JDBC Driver'
	                 and coalesce(state <> 'idle' or state_change > now() - $3::interval, true))
	   and exists (select from {prefix}job_details
	               where sched_name not in (select sched_name from {prefix}scheduler_state union all select unnest($2::text[])))
	   and not exists (select from {prefix}job_details where $1::text not in ('', sched_name))
	   and not exists (` + instancesSQL + `)`

// IsNeeded reports whether there may be such an instance, which a watch would show and the tables do not.
func (w *Watch) IsNeeded(ctx context.Context) (needed bool, err error) {
	if err := checkPrefix(w.Prefix); err != nil {
		return false, err
	}
	err = w.Source.QueryRow(ctx, strings.ReplaceAll(mayRunSQL, "{prefix}", w.Prefix), w.Scheduler, w.moved, Silence).Scan(&needed)
	return needed, readError(w.Prefix, err)
}

// For returns an error as soon as something reads the triggers, and nil if nothing has for that long.
func (w *Watch) For(ctx context.Context, span time.Duration) error {
	scans := func() (n int64, err error) {
		err = w.Source.QueryRow(ctx, `select seq_scan + coalesce(idx_scan, 0) from pg_stat_all_tables where relid = $1::text::regclass`,
			w.Prefix+"triggers").Scan(&n)
		return n, readError(w.Prefix, err)
	}
	before, err := scans()
	if err != nil {
		return err
	}
	for end := time.Now().Add(span); time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
		if after, err := scans(); err != nil {
			return err
		} else if after != before {
			return errPolled
		}
	}
	return nil
}
