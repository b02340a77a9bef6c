// Package quartz imports the triggers of a Quartz JDBC job store in PostgreSQL as schedules.
package quartz

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrPrefix means that a table prefix is not one that Quartz could have used.
var ErrPrefix = errors.New("a table prefix has letters, digits and _, and may start with a schema, as in qrtz_ or jobs.qrtz_")

// Trigger is a Quartz trigger with its job. Times are milliseconds since 1970, and not positive if unset.
type Trigger struct {
	Scheduler   string
	Key, JobKey string // group.name
	// Type is empty for a stored job that has no trigger.
	Type, State       string
	Start, End        int64
	Next, Previous    int64
	Priority, Misfire int
	Calendar          string
	Data              []byte

	Cron, Zone              string
	Repeat, Interval, Fired int64 // Repeat is -1 for ever

	Class         string
	NonConcurrent bool
	JobData       []byte
}

const triggersSQL = `
	select sched_name, coalesce(trigger_group || '.' || trigger_name, ''), job_group || '.' || job_name,
	       coalesce(trigger_type, ''), coalesce(trigger_state, ''),
	       coalesce(start_time, 0), coalesce(end_time, 0), coalesce(next_fire_time, 0), coalesce(prev_fire_time, 0),
	       coalesce(priority, 5), coalesce(misfire_instr, 0), coalesce(calendar_name, ''), t.job_data,
	       coalesce(cron_expression, ''), coalesce(time_zone_id, ''),
	       coalesce(repeat_count, -1), coalesce(repeat_interval, 0), coalesce(times_triggered, 0),
	       job_class_name, is_nonconcurrent, j.job_data
	from {prefix}job_details j
	left join {prefix}triggers t using (sched_name, job_name, job_group)
	left join {prefix}cron_triggers c using (sched_name, trigger_name, trigger_group)
	left join {prefix}simple_triggers s using (sched_name, trigger_name, trigger_group)
	order by 1, 2, 3`

// Quartz does not quote its table names either, so they fold the same way.
var prefixPattern = regexp.MustCompile(`^([A-Za-z_]\w*\.)?([A-Za-z_]\w*)?$`)

// Read returns the triggers in the tables with a prefix, from one read-only snapshot.
func Read(ctx context.Context, source *pgxpool.Pool, prefix string) ([]Trigger, error) {
	if !prefixPattern.MatchString(prefix) {
		return nil, fmt.Errorf("prefix %q: %w", prefix, ErrPrefix)
	}
	var triggers []Trigger
	err := pgx.BeginTxFunc(ctx, source, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, strings.ReplaceAll(triggersSQL, "{prefix}", prefix))
		triggers, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Trigger])
		return err
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P01" { // undefined_table
		return nil, fmt.Errorf("the source has no Quartz tables that start with %q (%s): set --prefix to org.quartz.jobStore.tablePrefix",
			prefix, refusal.Message)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Quartz tables: %w", err)
	}
	return triggers, nil
}
