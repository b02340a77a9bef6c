package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sift"
	"github.com/sluice/sluice/internal/plumbing/storable"
)

// Filter picks jobs. A zero field matches every job.
type Filter struct {
	State                                               State
	Capability, Tenant, Worker, Key, GroupKey, Schedule string
	// Tenants, unless it is empty, keeps to the jobs of these, for a caller that may see no others. Text
	// then passes over the reason of a job whose worker is down, which may quote another tenant's error.
	Tenants []string
	// Tags picks the jobs that have all of these.
	Tags Tags
	// ParentID picks the children that a job has spawned.
	ParentID int64
	// Cause is a [Job.Cause].
	Cause string
	// Text is a part of a job's key, group key, order key, input or reason, in any letter case.
	// It is tried on each job that the other fields pick, as Worker and Cause are.
	Text string
	// Since and Until bound [Job.CreatedAt]. A job that was created at Until is left out.
	Since, Until time.Time
	// Before is the cursor: only jobs with a lower id. For the next page, pass the last id of this one.
	Before int64
	// Limit is the size of a page, up to 1,000. Default: 100.
	Limit int
}

// A Page is a part of a listing, newest first. Its jobs lack their input, output and parents.
type Page struct {
	Jobs []Job
	// Next is the [Filter.Before] of the following page, which may be empty. It is 0 on the last.
	Next int64
}

// searchBudget is how many jobs one page tries a text, a worker or a cause on.
const searchBudget = 50_000

// Search returns one page of jobs, at a bounded cost: it tries Text, Worker and Cause on at most 50,000 of the jobs that
// the other fields pick. So a page may be short, or empty, and yet not be the last.
func (c *Client) Search(ctx context.Context, f Filter) (Page, error) {
	if err := f.check(); err != nil {
		return Page{}, err
	}
	if f.Limit < 0 || f.Limit > 1000 {
		return Page{}, invalidError{fmt.Errorf("limit is %d: use 1 to 1000", f.Limit)}
	}
	var page Page
	q := f.query()
	err := c.reading(ctx, func(tx pgx.Tx) error {
		ids, next, err := q.Find(ctx, tx, cmp.Or(f.Before, math.MaxInt64), cmp.Or(f.Limit, defaultPage), searchBudget)
		if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, selectJob+`null::jsonb, null::jsonb, null::bigint[] from sluice.jobs v where `+sift.Among+` order by id desc`,
			q.Args(pgx.NamedArgs{"ids": ids})...)
		page.Next = next
		page.Jobs, err = pgx.CollectRows(rows, scanJob)
		return err
	})
	return page, explain("list", err)
}

const defaultPage = 100

// List is [Client.Search], repeated until the page is full or no job is left. A rare text may have it read every job.
func (c *Client) List(ctx context.Context, f Filter) ([]Job, error) {
	found := []Job{}
	for f.Limit = cmp.Or(f.Limit, defaultPage); ; {
		page, err := c.Search(ctx, f)
		if err != nil {
			return nil, err
		}
		found = append(found, page.Jobs...)
		if f.Before, f.Limit = page.Next, f.Limit-len(page.Jobs); f.Before == 0 || f.Limit == 0 {
			return found, nil
		}
	}
}

// noJIT keeps PostgreSQL from compiling the expressions behind a job's reason, which can take seconds.
const noJIT = `set local jit = off`

// reading has its statements share a snapshot, so that a job that one finds still matches when the next reads it.
func (c *Client) reading(ctx context.Context, read func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, c.pool, pgx.TxOptions{BeginQuery: `begin isolation level repeatable read, read only; ` + noJIT}, read)
}

func (f Filter) check() error {
	if !f.Until.IsZero() && f.Since.After(f.Until) {
		return invalidError{errors.New("since is later than until, so nothing can match: swap them")}
	}
	if length := utf8.RuneCountInString(f.Text); length > sift.LongestText {
		return invalidError{fmt.Errorf("text has %d characters: search for at most %d of them", length, sift.LongestText)}
	}
	if err := cmp.Or(f.Tags.Validate(), storable.Text("text", f.Text)); err != nil {
		return invalidError{err}
	}
	switch f.State {
	case "", Queued, Held, Running, Awaiting, Succeeded, Faulted, Cancelled:
		return nil
	default:
		return invalidError{fmt.Errorf("state is %.40q: use queued, held, running, awaiting, succeeded, faulted or cancelled", f.State)}
	}
}

// query has every field but Before and Limit.
func (f Filter) query() *sift.Query {
	q := sift.New(sift.Fields{
		State: string(f.State), Capability: f.Capability, Tenant: f.Tenant, Worker: f.Worker, Group: f.GroupKey, Schedule: f.Schedule,
		Tags: f.Tags, ParentID: f.ParentID, Since: f.Since, Until: f.Until,
	})
	if len(f.Tenants) > 0 {
		q.PickAny("tenant", f.Tenants)
	}
	if f.Key != "" {
		q.Pick(`v.key = @key`, pgx.NamedArgs{"key": f.Key})
	}
	if f.Cause != "" {
		q.Try(`v.cause = @cause`, pgx.NamedArgs{"cause": f.Cause})
	}
	if f.Text != "" {
		q.Try(`concat_ws(chr(10), v.key, v.group_key, v.order_key, v.input) ~ @text
		       or v.reason ~ @text and (not @confined::boolean or v.finished_at is not null or v.cause <> 'unavailable')`,
			pgx.NamedArgs{"text": sift.Pattern(f.Text), "confined": len(f.Tenants) > 0})
	}
	return q
}
