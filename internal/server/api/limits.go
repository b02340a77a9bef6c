package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func (s *Server) limitOperations() {
	handle(s, operation{"list-limits", "GET /v1/limits", auth.Read, "List limits and their keys, by name and key"}, s.listLimits)
	handle(s, operation{"set-limit", "PUT /v1/limits/{name}", auth.Admin, "Set a limit, for each key or for one"}, s.setLimit)
	handle(s, operation{"remove-limit", "DELETE /v1/limits/{name}", auth.Admin, "Remove what was set, for each key or for one"}, s.removeLimit)
	handle(s, operation{"pause-limit", "POST /v1/limits/{name}/pause", auth.Admin, "Start no attempt under one key for a while"}, s.pauseLimit)
	handle(s, operation{"resume-limit", "POST /v1/limits/{name}/resume", auth.Admin, "End a key's pause"}, s.resumeLimit)
}

// namedLimit is one of a job's limits.
type namedLimit struct {
	Name string `json:"name" maxLength:"200" doc:"A limit that nodes declare, or that is set at run time."`
	Key  string `json:"key,omitempty" maxLength:"255" doc:"What the limit holds for, such as a customer. Default: the empty key."`
	Cost *int   `json:"cost,omitempty" minimum:"1" maximum:"1000000000" doc:"How much of the key's concurrency and rate an attempt takes. Default: 1."`
}

func parseLimits(given []namedLimit) (limits []jobs.Limit, err error) {
	for i, l := range given {
		cost := *cmp.Or(l.Cost, new(1))
		if cost == 0 {
			return nil, fmt.Errorf("limits[%d].cost is 0: use a whole number from 1, or leave the limit out", i)
		}
		limits = append(limits, jobs.Limit{Name: l.Name, Key: l.Key, Cost: cost})
	}
	return limits, nil
}

func showLimits(limits []jobs.Limit) (shown []namedLimit) {
	for _, l := range limits {
		shown = append(shown, namedLimit{l.Name, l.Key, &l.Cost})
	}
	return shown
}

type limitQuery struct {
	Name   string `query:"name" doc:"Only this limit."`
	Key    string `query:"key" doc:"Only this key."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The size of a page."`
	Cursor string `query:"cursor" doc:"The next of the page before."`

	tenants tenants
}

type limitPage struct {
	Limits []flow.Usage `json:"limits" nullable:"false" doc:"Each limit, and each of its keys that is set, paused, in use or waited for."`
	Next   string       `json:"next,omitempty" doc:"The cursor of the following page. Absent on the last."`
}

func (s *Server) listLimits(ctx context.Context, in *limitQuery) (page limitPage, err error) {
	f := flow.Filter{Name: in.Name, Tenants: in.tenants, Most: in.Limit + 1}
	if in.Key != "" {
		f.Key = &in.Key
	}
	if in.Cursor != "" {
		if encoded, err := base64.RawURLEncoding.DecodeString(in.Cursor); err != nil || json.Unmarshal(encoded, &f.After) != nil {
			return page, invalid(errors.New("malformed cursor: pass the one from the previous page unchanged"))
		}
	}
	if page.Limits, err = s.flow.Limits(ctx, f); len(page.Limits) > in.Limit {
		page.Limits = page.Limits[:in.Limit]
		last := page.Limits[in.Limit-1]
		encoded, _ := json.Marshal(map[string]*string{"name": &last.Name, "key": last.Key}) // Strings always can be.
		page.Next = base64.RawURLEncoding.EncodeToString(encoded)
	}
	return page, err
}

// LimitPath is exported for the same reason as [Branch].
type LimitPath struct {
	Name string `path:"name" doc:"The limit's."`
	Key  string `query:"key" doc:"The one key to change. Default: each key that has no setting of its own."`
}

type limitPut struct {
	LimitPath
	Body struct {
		Concurrency *int    `json:"concurrency,omitempty" minimum:"0" doc:"The cost that may be under way at once. With 0 or none, there is no such bound."`
		Rate        *string `json:"rate,omitempty" doc:"The cost that may start in a period, like 100/s or 5/10s."`
	}
}

func (s *Server) setLimit(ctx context.Context, in *limitPut) (struct{}, error) {
	if in.Body.Concurrency == nil && in.Body.Rate == nil {
		return struct{}{}, invalid(errors.New("the limit has neither concurrency nor rate: give one, or remove it with DELETE"))
	}
	rate, err := routing.ParseRate(*cmp.Or(in.Body.Rate, new("")))
	limit := routing.Limit{Concurrency: *cmp.Or(in.Body.Concurrency, new(0)), Rate: rate}
	if err := cmp.Or(err, limit.Validate()); err != nil {
		return struct{}{}, invalid(err)
	}
	var rateText *string
	if rate.Starts > 0 {
		rateText = new(fmt.Sprintf("%d/%s", rate.Starts, rate.Per))
	}
	return s.changeLimit(ctx, `select sluice.set_limit($1, nullif($2, ''), $3, $4)`, in.Name, in.Key, limit.Concurrency, rateText)
}

func (s *Server) removeLimit(ctx context.Context, in *LimitPath) (struct{}, error) {
	return s.changeLimit(ctx, `select sluice.set_limit($1, nullif($2, ''))`, in.Name, in.Key)
}

// changeLimit is [call] for a function that returns nothing.
func (s *Server) changeLimit(ctx context.Context, sql string, args ...any) (struct{}, error) {
	return write(ctx, s, func(tx pgx.Tx) (struct{}, error) {
		_, err := tx.Exec(ctx, sql, args...)
		return struct{}{}, err
	})
}

// errNoKey keeps a pause of the empty key from being taken for one of all keys.
var errNoKey = huma.Error422UnprocessableEntity(`key is missing: a pause is for one key, which is "" for jobs that name none`)

type limitPause struct {
	Name string `path:"name" doc:"The limit's."`
	Body struct {
		Key      *string `json:"key" nullable:"false" doc:"The key to pause. The empty one is that of jobs that name none."`
		Until    string  `json:"until,omitempty" format:"date-time" doc:"When the pause ends. Give either until or duration."`
		Duration *span   `json:"duration,omitempty" doc:"How long it lasts from now."`
	}
}

func (s *Server) pauseLimit(ctx context.Context, in *limitPause) (struct{}, error) {
	b := in.Body
	until, err := parseTime("until", b.Until)
	switch {
	case err != nil:
		err = invalid(err)
	case b.Key == nil:
		err = errNoKey
	case (b.Duration == nil) == until.IsZero():
		err = invalid(errors.New("a pause has either a duration or an until: give one"))
	default:
		return s.changeLimit(ctx, `select sluice.pause_limit($1, $2, coalesce(now() + $3::text::interval, $4::timestamptz))`,
			in.Name, *b.Key, b.Duration.interval(), until)
	}
	return struct{}{}, err
}

type limitResumption struct {
	Name string `path:"name" doc:"The limit's."`
	Body struct {
		Key *string `json:"key" nullable:"false" doc:"The key that was paused."`
	}
}

func (s *Server) resumeLimit(ctx context.Context, in *limitResumption) (struct{}, error) {
	if in.Body.Key == nil {
		return struct{}{}, errNoKey
	}
	return s.changeLimit(ctx, `select sluice.pause_limit($1, $2, null)`, in.Name, *in.Body.Key)
}

// Costs is exported for the same reason as [Branch].
type Costs struct {
	Used json.RawMessage `json:"used,omitempty" doc:"The attempt's true costs by limit, like {\"llm-tokens\": 800}, in place of those that its job named."`
}

// recordCosts comes before the ending that it is sent with, so that no job starts on room that is spent.
func (s *Server) recordCosts(ctx context.Context, token string, c Costs) (err error) {
	if len(c.Used) > 0 && string(c.Used) != "null" {
		_, err = callAttempt[bool](ctx, s, `select sluice.record_cost($1, $2::text::jsonb)`, token, string(c.Used))
	}
	return err
}
