package schedule

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

var (
	// ErrNotFound means that the tenant has no schedule of that name.
	ErrNotFound = errors.New("no such schedule")
	// ErrOverlap means that a schedule with [OverlapSkip] cannot be fired, since its last job is unfinished.
	ErrOverlap = errors.New("its overlap is skip and its last job is unfinished: wait for that job or cancel it")
	// ErrCursor means that [Filter.Cursor] did not come from [Client.List].
	ErrCursor = errors.New("malformed cursor: pass the one from the previous page unchanged")
)

const (
	defaultTenant = "default"
	defaultPage   = 100
	maxPage       = 1000
)

// Client manages schedules. It needs no running node, and is safe for
// concurrent use. Where a method takes a tenant, "" means "default".
type Client struct {
	pool connect.Pool
}

// NewClient returns a client for the migrated database behind pool.
func NewClient(pool *pgxpool.Pool) *Client {
	return &Client{pool: connect.To(pool)}
}

// querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Put creates a schedule, or replaces the one with the same tenant and name.
// A replaced schedule keeps its pause. It keeps its next slot too unless its
// timing changed, so a program may put its schedules each time it starts.
func (c *Client) Put(ctx context.Context, s Schedule) error {
	return put(ctx, c.pool, s)
}

// PutTx is [Client.Put] within tx. An existing schedule does not fire until tx ends.
func (c *Client) PutTx(ctx context.Context, tx pgx.Tx, s Schedule) error {
	return put(ctx, connect.On(tx), s)
}

const putSQL = `
	select sluice.define_schedule(
		name => $1, tenant => $2, capability => $3, input => $4::text::jsonb, priority => $5, group_key => $6,
		cron => $7, every => $8::bigint * interval '1 microsecond', at => $9, zone => $10,
		start_at => $11, end_at => $12, max_fires => $13, except_on => $14::text[]::date[],
		misfire => $15, overlap => $16, order_key => $17, condition => $18,
		period => $19, hours => $20, weekdays => $21::text[], calendars => $22::text::jsonb, compat => $23, missing_hour => $24,
		limits => $25::text::jsonb, tags => $26::text::jsonb,
		succeed_within => $27::bigint * interval '1 microsecond', on_miss => $28, timeout => $29::bigint * interval '1 microsecond')`

func put(ctx context.Context, db querier, s Schedule) error {
	if err := s.Validate(); err != nil {
		return err
	}
	input, inputErr := s.encodeInput()
	limits, limitsErr := json.Marshal(s.Limits)
	tags, tagsErr := json.Marshal(s.Tags)
	calendars, err := json.Marshal(s.Calendars)
	if err := cmp.Or(inputErr, limitsErr, tagsErr, err); err != nil {
		return err
	}
	_, err = db.Exec(ctx, putSQL,
		s.Name, cmp.Or(s.Tenant, defaultTenant), s.Capability, input, cmp.Or(s.Priority, 2), zeronull.Text(s.GroupKey),
		zeronull.Text(s.Cron), zeronull.Int8(s.Every.Microseconds()), zeronull.Timestamptz(s.At), cmp.Or(s.Zone, "UTC"),
		zeronull.Timestamptz(s.StartAt), zeronull.Timestamptz(s.EndAt), zeronull.Int8(s.MaxFires), s.ExceptOn,
		string(cmp.Or(s.Misfire, MisfireOnce)), string(cmp.Or(s.Overlap, OverlapAllow)),
		zeronull.Text(s.OrderKey), zeronull.Text(s.Condition),
		zeronull.Text(s.Period), zeronull.Text(s.Hours), s.Weekdays, string(calendars), zeronull.Text(s.Compat), zeronull.Text(s.MissingHour),
		string(limits), string(tags), zeronull.Int8(s.SucceedWithin.Microseconds()), zeronull.Text(s.OnMiss), zeronull.Int8(s.Timeout.Microseconds()),
	)
	return explain(s.Name, err)
}

// Pause stops a schedule from firing. Jobs that it has made go on.
func (c *Client) Pause(ctx context.Context, tenant, name string) error {
	return change(ctx, c.pool, `select sluice.pause_schedule($1, $2)`, tenant, name)
}

// Resume ends a pause. Slots that passed meanwhile are missed, except that
// of a one-shot schedule, which goes by its misfire policy.
func (c *Client) Resume(ctx context.Context, tenant, name string) error {
	return change(ctx, c.pool, `select sluice.resume_schedule($1, $2)`, tenant, name)
}

const deleteSQL = `select sluice.unschedule($1, $2)`

// Delete removes a schedule. Jobs that it has made go on.
func (c *Client) Delete(ctx context.Context, tenant, name string) error {
	return change(ctx, c.pool, deleteSQL, tenant, name)
}

// DeleteTx is [Client.Delete] within tx.
func (c *Client) DeleteTx(ctx context.Context, tx pgx.Tx, tenant, name string) error {
	return change(ctx, connect.On(tx), deleteSQL, tenant, name)
}

// change calls an SQL function that returns whether it found the schedule.
func change(ctx context.Context, db querier, sql, tenant, name string) error {
	var found bool
	err := db.QueryRow(ctx, sql, name, cmp.Or(tenant, defaultTenant)).Scan(&found)
	if err == nil && !found {
		return notFound(tenant, name)
	}
	return explain(name, err)
}

// Fire enqueues a schedule's job now, whatever its state and without asking
// its condition, and returns the job's id. The schedule's slots stay as they are.
func (c *Client) Fire(ctx context.Context, tenant, name string) (int64, error) {
	var id zeronull.Int8
	err := c.pool.QueryRow(ctx, `select sluice.fire_schedule($1, $2)`, name, cmp.Or(tenant, defaultTenant)).Scan(&id)
	if err == nil && id == 0 {
		return 0, notFound(tenant, name)
	}
	return int64(id), explain(name, err)
}

// Exists reports whether there is such a schedule, in any state.
func (c *Client) Exists(ctx context.Context, tenant, name string) (bool, error) {
	var found bool
	err := c.pool.QueryRow(ctx, `select sluice.schedule_exists($1, $2)`, name, cmp.Or(tenant, defaultTenant)).Scan(&found)
	return found, explain(name, err)
}

// Get returns one schedule.
func (c *Client) Get(ctx context.Context, tenant, name string) (Status, error) {
	rows, _ := c.pool.Query(ctx, selectStatus+`where tenant = $1 and name = $2`, cmp.Or(tenant, defaultTenant), name)
	status, err := pgx.CollectOneRow(rows, scanStatus)
	if errors.Is(err, pgx.ErrNoRows) {
		return Status{}, notFound(tenant, name)
	}
	return status, explain(name, err)
}

// Filter picks the schedules to list. An empty field matches every schedule.
type Filter struct {
	Tenant     string
	Capability string
	GroupKey   string
	State      State
	// Tenants, unless it is empty, keeps to the schedules of these.
	Tenants []string
	// NamePart is a part of the name, in any letter case.
	NamePart string
	// Troubled, if set, keeps to the schedules whose [Status.Troubled] is the same.
	Troubled *bool
	// Limit is the size of a page: 100 by default, and 1,000 at most. Large inputs make a page shorter.
	Limit int
	// Cursor is the [Page.Next] of the page before.
	Cursor string
}

// Page is a part of a listing.
type Page struct {
	Schedules []Status
	// Next is the cursor of the following page, or empty if this is the last.
	Next string
}

const listSQL = selectStatus + `
	where (tenant, name) > ($1, $2)
	  and ($3 = '' or tenant = $3) and ($4 = '' or capability = $4)
	  and ($5 = '' or group_key = $5) and ($6 = '' or state = $6) and strpos(lower(name), lower($8)) > 0
	  and (coalesce(cardinality($9::text[]), 0) = 0 or tenant = any($9)) and ($10::boolean is null or troubled = $10)
	order by tenant, name
	limit $7`

// List returns a page of schedules, in order of tenant and name.
func (c *Client) List(ctx context.Context, f Filter) (Page, error) {
	var last [2]string // the tenant and name that the page follows
	if f.Cursor != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(f.Cursor)
		if err != nil || json.Unmarshal(decoded, &last) != nil {
			return Page{}, ErrCursor
		}
	}
	limit := min(cmp.Or(max(f.Limit, 0), defaultPage), maxPage)
	rows, _ := c.pool.Query(ctx, listSQL, last[0], last[1], f.Tenant, f.Capability, f.GroupKey, string(f.State), limit+1, f.NamePart, f.Tenants, f.Troubled)
	page, err := readPage(rows, limit)
	if err != nil {
		return Page{}, fmt.Errorf("listing schedules: %w", err)
	}
	return page, nil
}

// pageBytes ends a page early, with the schedule that brings it to this size.
const pageBytes = 16 << 20

func readPage(rows pgx.Rows, limit int) (Page, error) {
	defer rows.Close()
	found := []Status{}
	for size := 0; rows.Next(); {
		if len(found) == limit || size >= pageBytes {
			last := found[len(found)-1]
			cursor, err := json.Marshal([2]string{last.Tenant, last.Name})
			return Page{Schedules: found, Next: base64.RawURLEncoding.EncodeToString(cursor)}, err
		}
		s, err := scanStatus(rows)
		if err != nil {
			return Page{}, err
		}
		found = append(found, s)
		for _, value := range rows.RawValues() {
			size += len(value)
		}
	}
	return Page{Schedules: found}, rows.Err()
}

func notFound(tenant, name string) error {
	return fmt.Errorf("%w: %q in tenant %q", ErrNotFound, name, cmp.Or(tenant, defaultTenant))
}

// explain names the schedule in err, and turns the database's refusals into this package's errors.
func explain(name string, err error) error {
	if err == nil {
		return nil
	}
	switch refusal, _ := errors.AsType[*pgconn.PgError](err); {
	case refusal == nil:
	case refusal.Code == "55006": // object_in_use
		err = ErrOverlap
	case sqlstate.BadData(err):
		return fmt.Errorf("%w %q: %s", ErrInvalid, name, refusal.Message)
	}
	return fmt.Errorf("schedule %q: %w", name, err)
}
