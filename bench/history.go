package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice"
	sluiceserver "github.com/sluice/sluice/server"
)

const colKeptBytes = "bytes/kept job"

// pages are the dashboard's, and the listings that an index answers. The names in them are those of [keepJobs].
var pages = []string{
	"/", "/jobs", "/jobs/7", "/waiting", "/faulted", "/faulted?tenant=tenant-7", "/activity", "/activity?span=24h", "/activity?span=7d",
	"/schedules", "/workers", "/limits", "/audit", "/jobs?tenant=tenant-7", "/jobs?tag=customer:c-1",
	"/v1/jobs", "/v1/jobs?tenant=tenant-7", "/v1/jobs?capability=kind-3", "/v1/jobs?state=faulted", "/v1/jobs?state=queued",
	"/v1/jobs?tag=customer:c-1", "/v1/jobs?tag=region:r-1", "/v1/jobs?key=order-13", "/v1/jobs?group_key=group-1", "/v1/jobs?since=73h&until=72h",
}

// A reading is what one page took.
type reading struct{ milliseconds, blocks float64 }

// An archive is a database with a long history. It is too large to copy, so every round uses the same.
type archive struct {
	label    string
	jobs     int
	db       *database
	readings []reading
}

func (b *bench) history() measure {
	const none = "none kept"
	tenth, all := &archive{label: "a tenth kept", jobs: b.count(1_000_000)}, &archive{label: "all kept", jobs: b.count(10_000_000)}
	// The backlog does not grow with the scale, so that only the history differs between a run and a larger one.
	backlog := min(b.count(100_000), 100_000)
	m := measure{
		name: "history", onRequest: true, extra: b.span(10 * time.Minute),
		about: "The tuned backlog, beside a history that was written by SQL. The bytes are those of the backlog's own jobs and events, with indexes. " +
			"Each page is read once by a new server, until none of its figures is missing. Its blocks are those of Sluice's tables and indexes.",
		columns: []string{colJobs, colRate, colKeptBytes, colServerCost},
		trials: []trial{{none, sluiceSystem, sluiceSystem.settings(b.tuned()), func(ctx context.Context) (figures, error) {
			return b.in(ctx, sluiceSystem.empty(), func(db *database) (figures, error) {
				got, err := b.workBeside(ctx, db, backlog)
				if err == nil {
					got[colKeptBytes], err = queryValue[float64](ctx, db,
						`select (pg_total_relation_size('sluice.history') + pg_total_relation_size('sluice.event'))::float8 / count(*) from sluice.history`)
				}
				return got, err
			})
		}}},
		targets: []target{{column: colKeptBytes, of: none, atMost: 400}, {column: colRate, of: all.label, against: none, atLeast: 0.9}},
		detail:  func() string { return comparePages(tenth, all) },
	}
	for _, a := range []*archive{tenth, all} {
		m.trials = append(m.trials, trial{a.label, sluiceSystem, whole(a.jobs) + " jobs kept", func(ctx context.Context) (figures, error) {
			if a.db == nil {
				if err := a.fill(ctx, b.server); err != nil {
					return nil, err
				}
			}
			defer a.db.Reset()
			return b.workBeside(ctx, a.db, backlog)
		}})
	}
	return m
}

// workBeside adds a backlog of n jobs to whatever db holds, and works it off.
func (b *bench) workBeside(ctx context.Context, db *database, n int) (figures, error) {
	last, err := queryValue[int](ctx, db, `select coalesce(max(id), 0) from sluice.history`)
	if err != nil {
		return nil, err
	}
	if err := seedSluice(ctx, db, n, 1); err != nil {
		return nil, err
	}
	if err := db.exec(ctx, "vacuum analyze sluice.job, sluice.river_job", "checkpoint"); err != nil {
		return nil, err
	}
	return b.empty(ctx, db, drain{system: sluiceAfter(last), spec: b.tuned(), jobs: n})
}

// fill makes the database, and reads the pages.
func (a *archive) fill(ctx context.Context, s *server) (err error) {
	began := time.Now()
	if a.db, err = s.fresh(ctx, sluiceSystem.empty()); err != nil {
		return err
	}
	for _, step := range []step{kept(a.jobs), vacuumed} {
		if err := step(ctx, a.db); err != nil {
			return fmt.Errorf("filling the history: %w", err)
		}
	}
	fmt.Fprintf(os.Stderr, "history: wrote %s jobs [%s]\n", whole(a.jobs), time.Since(began).Round(time.Second))
	before, err := blocksRead(ctx, a.db)
	if err != nil {
		return err
	}
	for _, page := range pages {
		took, err := timePage(ctx, a.db, page)
		if err != nil {
			return fmt.Errorf("%s: %w", page, err)
		}
		after, err := blocksRead(ctx, a.db)
		if err != nil {
			return err
		}
		a.readings, before = append(a.readings, reading{milliseconds(took), after - before}), after
	}
	return nil
}

func blocksRead(ctx context.Context, db *database) (float64, error) {
	if err := db.awaitStatistics(ctx); err != nil {
		return 0, err
	}
	return queryValue[float64](ctx, db, `
		select sum(heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0))::float8 from pg_statio_user_tables where schemaname = 'sluice'`)
}

// timePage asks a server that has nothing cached for a page, until it is whole.
func timePage(ctx context.Context, db *database, page string) (time.Duration, error) {
	node, err := sluice.New(db.Pool, sluice.Config{Logger: slog.Default()})
	if err != nil {
		return 0, err
	}
	handler, err := sluiceserver.New(node, sluiceserver.Options{Authorize: func(*http.Request) sluiceserver.Caller {
		return sluiceserver.Caller{Scopes: []sluiceserver.Scope{sluiceserver.Admin}}
	}})
	if err != nil {
		return 0, err
	}
	defer handler.Close()
	began := time.Now()
	err = poll(ctx, func() (bool, error) {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, page, nil))
		body := answer.Body.String()
		if answer.Code != http.StatusOK {
			return false, fmt.Errorf("the answer is %d: %.300s", answer.Code, body)
		} else if _, problem, found := strings.Cut(body, `class="freshness problem"`); found {
			return false, fmt.Errorf("a figure could not be read: %.300s", problem)
		}
		return !strings.Contains(body, `class="reading"`), nil
	})
	return time.Since(began), err
}

// comparePages holds each page to a second, and to twice the blocks that it takes with a tenth of the jobs.
func comparePages(tenth, all *archive) string {
	var rows [][]string
	for i := range min(len(tenth.readings), len(all.readings)) {
		few, many, met := tenth.readings[i], all.readings[i], "yes"
		if many.milliseconds > 1000 || many.blocks > 2*few.blocks {
			met = "**no**"
		}
		rows = append(rows, []string{"`" + pages[i] + "`", number(few.milliseconds), number(many.milliseconds), whole(int(few.blocks)), whole(int(many.blocks)), met})
	}
	return table([]string{"page", "ms, " + tenth.label, "ms, " + all.label, "blocks, " + tenth.label, "blocks, " + all.label, "within 1 s and 2x"}, rows)
}
