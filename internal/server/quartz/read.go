// Package quartz imports a Quartz JDBC job store in PostgreSQL. Its contents go into the tables of the Java library's
// job store, but for the triggers of mapped classes. Those become schedules, whose workers can ask what Quartz would have told them.
package quartz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrPrefix means that a table prefix is not one that Quartz could have used.
var ErrPrefix = errors.New("a table prefix has letters, digits and _, and may start with a schema, as in qrtz_ or jobs.qrtz_")

// The kinds of trigger, as Quartz's tables name them.
const (
	kindCron     = "CRON"
	kindSimple   = "SIMPLE"
	kindCalendar = "CAL_INT"
	kindDaily    = "DAILY_I"
)

// Store is what Quartz's tables hold.
type Store struct {
	Triggers     []Trigger
	calendars    map[key]parsedCalendar
	pausedGroups []key
	instances    []instance
	// origin is its table of triggers with the schema, which is the same however the prefix is written.
	origin string
}

// key names a calendar or a group.
type key struct{ scheduler, name string }

type parsedCalendar struct {
	stored []byte
	parts  []storedCalendar
	err    error
}

// Only returns the part of the store that is one scheduler's.
func (store Store) Only(scheduler string) Store {
	calendars := maps.Clone(store.calendars)
	maps.DeleteFunc(calendars, func(k key, _ parsedCalendar) bool { return k.scheduler != scheduler })
	return Store{
		Triggers:     slices.DeleteFunc(slices.Clone(store.Triggers), func(t Trigger) bool { return t.Scheduler != scheduler }),
		calendars:    calendars,
		pausedGroups: slices.DeleteFunc(slices.Clone(store.pausedGroups), func(k key) bool { return k.scheduler != scheduler }),
		instances:    slices.DeleteFunc(slices.Clone(store.instances), func(i instance) bool { return i.Scheduler != scheduler }),
		origin:       store.origin,
	}
}

// Trigger is a Quartz trigger with its job. Times are milliseconds since 1970, and not positive if unset.
type Trigger struct {
	Scheduler                string
	Group, Name, Description string
	// Type is empty for a stored job that has no trigger.
	Type, State       string
	Start, End        int64
	Next, Previous    int64
	Priority, Misfire int
	Calendar          string
	Data              []byte

	Cron, Zone              string
	Repeat, Interval, Fired int64 // Repeat is -1 for ever

	// Calendar-interval and daily-interval triggers share a table. The first have a zone where the second have days.
	Count                        int
	Unit, ZoneOrDays, TimesOfDay string
	DailyRepeat                  int64
	KeepsHour, SkipsDay          bool

	JobGroup, JobName, JobDescription, Class               string
	Durable, RequestsRecovery, NonConcurrent, PersistsData bool
	JobData                                                []byte

	// AwaitsRecovery means that a run has begun and not ended, and that Quartz would repeat it after a restart.
	AwaitsRecovery bool
}

func (t Trigger) key() string    { return t.Group + "." + t.Name }
func (t Trigger) jobKey() string { return t.JobGroup + "." + t.JobName }
func (t Trigger) live() bool     { return t.Next > 0 && t.State != "COMPLETE" && t.State != "DELETED" }

func (t Trigger) stopped() bool {
	return t.State == "PAUSED" || t.State == "PAUSED_BLOCKED" || t.State == "ERROR"
}

// isDotNET reports whether Quartz.NET wrote the row. It has the same tables, but names a class with its assembly,
// and counts time in ticks of 100 ns since the year 1.
func (t Trigger) isDotNET() bool {
	const ticksOf1970, ticksOf10000 = 621355968e9, 3155378976e9
	return strings.Contains(t.Class, ",") || t.Start >= ticksOf1970 && t.Start < ticksOf10000
}

// zoneID returns the trigger's own zone, if it has one.
func (t Trigger) zoneID() string {
	if t.Type == kindCalendar {
		return t.ZoneOrDays
	}
	return t.Zone
}

const (
	triggersSQL = `
		select sched_name, coalesce(trigger_group, ''), coalesce(trigger_name, ''), coalesce(t.description, ''),
		       coalesce(trigger_type, ''), coalesce(trigger_state, ''),
		       coalesce(start_time, 0), coalesce(end_time, 0), coalesce(next_fire_time, 0), coalesce(prev_fire_time, 0),
		       coalesce(priority, 5), coalesce(misfire_instr, 0), coalesce(calendar_name, ''), t.job_data,
		       coalesce(cron_expression, ''), coalesce(time_zone_id, ''),
		       coalesce(repeat_count, -1), coalesce(repeat_interval, 0), coalesce(times_triggered, int_prop_2, 0),
		       coalesce(int_prop_1, 0), coalesce(str_prop_1, ''), coalesce(str_prop_2, ''), coalesce(str_prop_3, ''),
		       coalesce(long_prop_1, -1), coalesce(bool_prop_1::boolean, false), coalesce(bool_prop_2::boolean, false),
		       job_group, job_name, coalesce(j.description, ''), job_class_name,
		       is_durable::boolean, requests_recovery::boolean, is_nonconcurrent::boolean, is_update_data::boolean, j.job_data,
		       coalesce((sched_name, trigger_name, trigger_group) in (
		           select f.sched_name, f.trigger_name, f.trigger_group from {prefix}fired_triggers f where f.requests_recovery::boolean), false)
		from {prefix}job_details j
		left join {prefix}triggers t using (sched_name, job_name, job_group)
		left join {prefix}cron_triggers c using (sched_name, trigger_name, trigger_group)
		left join {prefix}simple_triggers s using (sched_name, trigger_name, trigger_group)
		left join {prefix}simprop_triggers p using (sched_name, trigger_name, trigger_group)
		order by 1, 2, 3, job_group, job_name`
	calendarsSQL    = `select sched_name, calendar_name, calendar from {prefix}calendars`
	pausedGroupsSQL = `select sched_name, trigger_group from {prefix}paused_trigger_grps`
	originSQL       = `select relnamespace::regnamespace || '.' || relname from pg_class where oid = '{prefix}triggers'::regclass`
)

// Quartz does not quote its table names either, so they fold the same way.
var prefixPattern = regexp.MustCompile(`^([A-Za-z_]\w*\.)?([A-Za-z_]\w*)?$`)

func checkPrefix(prefix string) error {
	if !prefixPattern.MatchString(prefix) {
		return fmt.Errorf("prefix %q: %w", prefix, ErrPrefix)
	}
	return nil
}

// Read returns what is in the tables with a prefix, from one read-only snapshot.
func Read(ctx context.Context, source *pgxpool.Pool, prefix string) (Store, error) {
	if err := checkPrefix(prefix); err != nil {
		return Store{}, err
	}
	var store Store
	err := pgx.BeginTxFunc(ctx, source, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		return store.read(func(statement string) pgx.Rows {
			rows, _ := tx.Query(ctx, strings.ReplaceAll(statement, "{prefix}", prefix)) // The rows have the error too.
			return rows
		})
	})
	return store, readError(prefix, err)
}

func readError(prefix string, err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P01" { // undefined_table
		return fmt.Errorf("the source has no Quartz tables that start with %q (%s): set --prefix to org.quartz.jobStore.tablePrefix",
			prefix, refusal.Message)
	}
	if err != nil {
		return fmt.Errorf("reading the Quartz tables: %w", err)
	}
	return nil
}

func (store *Store) read(query func(string) pgx.Rows) (err error) {
	if store.Triggers, err = pgx.CollectRows(query(triggersSQL), pgx.RowToStructByPos[Trigger]); err != nil {
		return err
	}
	if store.instances, err = pgx.CollectRows(query(instancesSQL), pgx.RowToStructByPos[instance]); err != nil {
		return err
	}
	if store.origin, err = pgx.CollectOneRow(query(originSQL), pgx.RowTo[string]); err != nil {
		return err
	}
	var (
		k      key
		stored []byte
	)
	store.calendars = map[key]parsedCalendar{}
	_, err = pgx.ForEachRow(query(calendarsSQL), []any{&k.scheduler, &k.name, &stored}, func() error {
		parts, err := readCalendar(stored)
		store.calendars[k] = parsedCalendar{stored, parts, err}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(query(pausedGroupsSQL), []any{&k.scheduler, &k.name}, func() error {
		store.pausedGroups = append(store.pausedGroups, k)
		return nil
	})
	return err
}
