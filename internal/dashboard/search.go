package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

const pageSize = 50

var searchStates = []string{"unfinished", "queued", "held", "running", "awaiting", "succeeded", "faulted", "cancelled"}

// A search picks jobs. A zero field matches all.
type search struct {
	State, Capability, Tenant, Worker, Schedule, Group string
	// Key matches a job's key, group key or order key.
	Key string
	// Cause is the first word of a faulted job's reason.
	Cause  string
	Before int64
}

// The state is put in terms of the indexed columns.
const searchSQL = `
	select v.id, v.capability, v.tenant, v.state, coalesce(left(v.reason, 300), ''), coalesce(v.worker, ''), v.attempts,
	       coalesce(v.key, v.group_key, v.order_key, ''), coalesce(v.next_at <= now(), true), v.created_at, coalesce(v.finished_at, v.created_at)
	from (
		select j.id from sluice.job j
		where case when $1::text = '' then true
		           when $1 in ('succeeded', 'faulted', 'cancelled') then j.ended_as = $1
		           else j.finished_at is null and ($1 = 'unfinished' or j.state = $1) end
		  and ($2::text = '' or j.capability = $2) and ($3::text = '' or j.tenant = $3) and ($4::text = '' or j.worker = $4)
		  and ($5::text = '' or j.schedule = $5) and ($6::text = '' or j.group_key = $6)
		  and ($7::text = '' or j.key = $7 or j.group_key = $7 or j.order_key = $7)
		  and ($8::text = '' or split_part(j.reason, ':', 1) = $8) and ($9::bigint = 0 or j.id < $9)
		order by j.id desc limit $10) p,
		lateral (select * from sluice.jobs j where j.id = p.id offset 0) v
	order by v.id desc`

// A hit is a job in a list.
type hit struct {
	ID                    int64
	Capability, Tenant    string
	State                 jobs.State
	Reason, Worker        string
	Attempts              int64
	Key                   string
	Due                   bool
	CreatedAt, FinishedAt time.Time
}

func (h hit) Cause() cause { return causeOf(h.State, h.Reason, h.Due) }

type results struct {
	Jobs []hit
	// Older is the cursor of the next page, if there is one.
	Older string
}

func readSearch(ctx context.Context, tx pgx.Tx, s search) (results, error) {
	hits, err := collect[hit](ctx, tx, searchSQL,
		s.State, s.Capability, s.Tenant, s.Worker, s.Schedule, s.Group, s.Key, s.Cause, s.Before, pageSize+1)
	if len(hits) <= pageSize {
		return results{Jobs: hits}, err
	}
	return results{hits[:pageSize], strconv.FormatInt(hits[pageSize-1].ID, 10)}, err
}

func parseSearch(r *http.Request) (s search, err error) {
	field := func(name string) string { return strings.TrimSpace(r.Form.Get(name)) }
	s = search{
		State: strings.ToLower(field("state")), Capability: field("capability"), Tenant: field("tenant"), Worker: field("worker"),
		Schedule: field("schedule"), Group: field("group"), Key: field("key"), Cause: field("cause"),
	}
	if s.State != "" && !slices.Contains(searchStates, s.State) {
		return s, badRequest("The state is %.40q. Use one of: %s.", s.State, strings.Join(searchStates, ", "))
	}
	if before := field("before"); before != "" {
		s.Before, err = parseID(before)
	}
	return s, err
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, badRequest("%.40q is not a job's id. An id is a whole number from 1 up.", text)
	}
	return id, nil
}

// Link returns the address of the same search at another cursor.
func (s search) Link(path, before string) string {
	return link(path, "state", s.State, "capability", s.Capability, "tenant", s.Tenant, "worker", s.Worker,
		"schedule", s.Schedule, "group", s.Group, "key", s.Key, "cause", s.Cause, "before", before)
}

var searchTemplate = layout("jobs.html")

func (d *dashboard) searchPage(r *http.Request) (view, error) {
	s, err := parseSearch(r)
	if err != nil {
		return view{}, err
	}
	return view{template: searchTemplate, Title: "Jobs", Section: "/jobs", Data: struct {
		Search  search
		States  []string
		Results figure[results]
	}{s, searchStates, d.searches.ask(s)()}}, nil
}

// find takes what was typed in the search box for a job's id, else for a schedule's name, else for a key.
func (d *dashboard) find(r *http.Request) (view, error) {
	text := strings.TrimSpace(r.Form.Get("q"))
	id, _ := parseID(strings.TrimPrefix(text, "#"))
	var isJob, isSchedule bool
	err := d.Pool.QueryRow(r.Context(),
		`select exists (select from sluice.job where id = $1), exists (select from sluice.timetable where tenant = 'default' and name = $2)`,
		id, text).Scan(&isJob, &isSchedule)
	switch {
	case err != nil:
		return view{}, err
	case isJob:
		return view{redirect: jobPath(id)}, nil
	case isSchedule:
		return view{redirect: link("/schedules", "name", text)}, nil
	default:
		return view{redirect: link("/jobs", "key", text)}, nil
	}
}

func jobPath(id int64) string { return "/jobs/" + strconv.FormatInt(id, 10) }
