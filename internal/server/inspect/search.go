package inspect

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sift"
	"github.com/sluice/sluice/jobs"
)

// Summary is a job in a list.
type Summary struct {
	ID                         int64
	Capability, Tenant, Worker string
	State                      jobs.State
	// Reason is shortened to a few hundred characters.
	Cause, Reason string
	BlockedBy     int64
	Attempts      int64
	// Key is the first that it has of its key, group key and order key.
	Key        string
	Due        bool
	CreatedAt  time.Time
	FinishedAt *time.Time
}

// Why says why the job is where it is.
func (s Summary) Why() Why { return why(s.State, s.Cause, s.Due) }

// summaryColumns lacks the reason.
const summaryColumns = `
	v.id, v.capability, v.tenant, coalesce(v.worker, '') as worker, v.state, coalesce(v.cause, '') as cause,
	coalesce(v.blocked_by, 0) as blocked_by, v.attempts,
	coalesce(v.key, v.group_key, v.order_key, '') as key, coalesce(v.next_at <= now(), true) as due,
	v.created_at at time zone 'UTC' as created_at, v.finished_at at time zone 'UTC' as finished_at`

const selectSummaries = `select ` + summaryColumns + `, coalesce(sluice.error_line(v.reason), '') as reason from sluice.jobs v `

// Search picks jobs as a person looks for them, more loosely than a [jobs.Filter]. A zero field matches all.
type Search struct {
	// State may also be "unfinished", "in_progress", "overdue" or "not_due".
	State string
	// Cause may also be the [Why] of an unfinished job that has none. Error is a [Fault.Error].
	Cause, Error string
	// A Capability or a Tenant that no job has stands for those that differ from it in letter case alone.
	Capability, Tenant, Worker, Schedule, Group string
	// Tag is written name:value.
	Tag      string
	ParentID int64
	// Key matches a job's key, group key or order key.
	Key string
	// Text is a part of one of those, of the input, or of the reason of any event, in any letter case.
	// It also matches the whole name of a job's tenant, capability, worker or schedule.
	Text string
	// Since and Until bound the time of the enqueue, and EndedSince that of the end.
	Since, Until, EndedSince time.Time
}

// A Finder takes a search through the jobs, newest first. It needs the node's profile.
type Finder struct{ query *sift.Query }

// states are the conditions for what [Search.State] has beyond a job's own states.
var states = map[string]string{
	"unfinished":  `v.finished_at is null`,
	"in_progress": `v.finished_at is null and v.state in ('running', 'awaiting')`,
	"overdue":     `v.finished_at is null and v.state in ('queued', 'held') and ` + isDue,
	"not_due":     `v.finished_at is null and v.state in ('queued', 'held') and not ` + isDue,
}

const isDue = `(select j.due_at <= now() from sluice.job j where j.id = v.id)`

// NewFinder prepares a search.
func NewFinder(ctx context.Context, db DB, s Search) (Finder, error) {
	fields := sift.Fields{Worker: s.Worker, Schedule: s.Schedule, Group: s.Group, ParentID: s.ParentID, Since: s.Since, Until: s.Until}
	if name, value, ok := strings.Cut(s.Tag, ":"); ok {
		fields.Tags = map[string]string{name: value}
	}
	state, broad := states[s.State]
	if !broad {
		fields.State = s.State
	}
	q := sift.New(fields)
	if broad {
		q.Pick(state, nil)
	}
	meant := map[string]string{}
	for column, typed := range map[string]string{"tenant": s.Tenant, "capability": s.Capability} {
		if typed == "" {
			continue
		}
		names, err := spellings(ctx, db, column, typed)
		if err != nil {
			return Finder{}, err
		}
		q.PickAny(column, names)
		if len(names) == 1 {
			meant[column] = names[0]
		}
	}
	if !s.EndedSince.IsZero() {
		q.Pick(`v.final_state is not null and v.finished_at >= @ended::timestamptz`, pgx.NamedArgs{"ended": s.EndedSince})
	}
	if s.Key != "" {
		q.Try(`@key::text in (v.key, v.group_key, v.order_key)`, pgx.NamedArgs{"key": s.Key})
	}
	if s.Text != "" {
		// The reason of a job that waits is dear to work out, and any error in it is in an event too.
		q.Try(`v.tenant ~ @name or v.capability ~ @name or v.worker ~ @name or v.schedule ~ @name
		       or concat_ws(chr(10), v.key, v.group_key, v.order_key, case when v.finished_at is not null then v.reason end, v.input) ~ @text
		       or v.attempts > (v.state = 'succeeded')::int and exists (select from sluice.event e where e.job_id = v.id and e.reason ~ @text offset 0)`,
			pgx.NamedArgs{"text": sift.Pattern(s.Text), "name": sift.NamePattern(s.Text)})
	}
	if s.Cause != "" {
		q.Try(`@cause = coalesce(v.cause, case when v.state not in ('queued', 'held') then v.state when `+isDue+` then 'ready' else 'later' end)`,
			pgx.NamedArgs{"cause": s.Cause})
	}
	if s.Error != "" {
		q.Draw(`select f.job_id as id from sluice.fault f
		        where f.kind = @error and (@fault_of::text = '' or f.capability = @fault_of) and (@fault_for::text = '' or f.tenant = @fault_for)`,
			pgx.NamedArgs{"error": s.Error, "fault_of": meant["capability"], "fault_for": meant["tenant"]})
	}
	return Finder{q}, nil
}

// spellings returns the names that someone means who types a tenant or a capability.
func spellings(ctx context.Context, db DB, column, typed string) ([]string, error) {
	// The history is asked for one name after another, through its index. Every spelling sorts between the two that have one letter case.
	sql := strings.ReplaceAll(`
		with recursive kept (name) as (
			select min(h.NAME) from sluice.history h where h.NAME >= least($3::text, $4::text)
			union all
			select (select min(h.NAME) from sluice.history h where h.NAME > k.name) from kept k where k.name < greatest($3, $4))
		select case when (select min(h.NAME) from sluice.history h where h.NAME >= $1::text) = $1 or exists (select from sluice.job j where j.NAME = $1) then '{}'
		            else array(select k.name from kept k where k.name ~ $2::text union select j.NAME from sluice.job j where j.NAME ~ $2) end as names`, "NAME", column)
	found, err := collectOne[struct{ Names []string }](ctx, db, sql, typed, sift.NamePattern(typed), strings.ToLower(typed), strings.ToUpper(typed))
	if len(found.Names) == 0 {
		return []string{typed}, err
	}
	return found.Names, err
}

// Find lists up to limit matches with an id below before. What no index serves, it tries on at most budget jobs.
// Next is where to go on, as before, or 0 if no job is left.
func (f Finder) Find(ctx context.Context, tx pgx.Tx, before int64, limit, budget int) (found []Summary, next int64, err error) {
	ids, next, err := f.query.Find(ctx, tx, before, limit, budget)
	if err != nil || len(ids) == 0 {
		return nil, next, err
	}
	found, err = collect[Summary](ctx, tx, selectSummaries+`where v.id = any($1::bigint[]) order by v.id desc`, ids)
	return found, next, err
}

// Named lists, by index, the job that has the id and the newest of those that have exactly the key. It needs the node's profile.
func Named(ctx context.Context, db DB, id int64, key string, limit int) ([]Summary, error) {
	return collect[Summary](ctx, db, selectSummaries+`
		where v.id = any($1::bigint || array(
			select k.id from (select j.id from sluice.jobs j where j.key = $2::text offset 0) k order by k.id desc limit $3))
		order by v.id = $1 desc, v.id desc`, id, key, limit)
}
