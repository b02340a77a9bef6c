package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
	sluiceserver "github.com/sluice/sluice/server"
)

const (
	colStreams  = "open streams"
	linesPerJob = 10
	// One in so many watched jobs emits.
	emitterEvery = 50
)

func (b *bench) streams() measure {
	const plain, logging, one, many = "plain", "ten lines each", "few streams", "many streams"
	n := b.count(20_000)
	// A job counts only with its lines.
	withLines := *sluiceSystem
	withLines.succeeded = fmt.Sprintf(`select least((%s), (select count(*) / %d from sluice.logs))`, sluiceSystem.succeeded, linesPerJob)
	return measure{
		name: "streams",
		about: "From just before a job emits a message until a reader has it over HTTP. Each stream is that of a running job, of which one in fifty " +
			"emits once a second. The node and the readers are one process. Then a backlog of jobs that log, against plain ones.",
		columns: []string{colStreams, colConnections, colP50, colP99, colJobs, colRate},
		trials: []trial{
			b.watched(one, emitterEvery), b.watched(many, b.count(5000)),
			b.drain(drain{system: sluiceSystem, label: plain, spec: b.tuned(), jobs: n}),
			b.drain(drain{system: &withLines, label: logging, spec: spec{Workers: b.workers, Lines: linesPerJob}, jobs: n}),
		},
		targets: []target{
			{column: colP50, of: many, atMost: 100},
			{column: colConnections, of: many, against: one, atMost: 2},
			{column: colRate, of: logging, against: plain, atLeast: 0.5},
		},
	}
}

func logLines(ctx context.Context, n int) {
	for i := range n {
		job.Logger(ctx).InfoContext(ctx, "reading a page", "page", i)
	}
}

func (b *bench) watched(label string, streams int) trial {
	return trial{label, sluiceSystem, "one node", func(ctx context.Context) (figures, error) {
		return b.in(ctx, sluiceSystem.backlog(streams), func(db *database) (figures, error) {
			return timeMessages(ctx, db, streams, b.span(10*time.Second))
		})
	}}
}

// timeMessages opens a stream for each of db's jobs, and has some of them emit for a while.
func timeMessages(ctx context.Context, db *database, streams int, length time.Duration) (figures, error) {
	var (
		begin   = make(chan struct{})
		started tally
		heard   tally
	)
	worker := jobs.Kind[input, struct{}](capability).Worker(func(ctx context.Context, _ input) (none struct{}, err error) {
		if n := started.calls.Add(1); n%emitterEvery == 1 {
			select {
			case <-begin:
				err = sleep(ctx, time.Second*time.Duration(n)/time.Duration(streams))
			case <-ctx.Done():
			}
			for ; err == nil; err = sleep(ctx, time.Second) {
				if err := job.Emit(ctx, timedInput()); err != nil {
					return none, err
				}
			}
		}
		<-ctx.Done()
		return none, ctx.Err()
	})
	worker.Concurrency, worker.Timeout = streams, time.Hour
	node, err := sluice.New(db.Pool, sluice.Config{Workers: []routing.Worker{worker}, ShutdownGrace: time.Millisecond})
	if err != nil {
		return nil, err
	}
	web := httptest.NewServer(sluiceserver.Handler(node, sluiceserver.Options{Open: true}))
	defer web.Close()

	ctx, cancel := context.WithCancel(ctx)
	var running errgroup.Group
	defer func() {
		cancel()
		_ = running.Wait() // Only the cancel has ended them, or the trial has failed already.
	}()
	running.Go(func() error { return node.Run(ctx) })
	if err := poll(ctx, func() (bool, error) { return int(started.calls.Load()) >= streams, nil }); err != nil {
		return nil, err
	}
	ids, err := queryValue[[]int64](ctx, db, `select array_agg(id) from sluice.jobs`)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		read, err := openStream(ctx, fmt.Sprint(web.URL, "/v1/jobs/", id, "/stream"), &heard)
		if err != nil {
			return nil, err
		}
		running.Go(read)
	}
	close(begin)
	if err := sleep(ctx, length); err != nil {
		return nil, err
	}
	delays := heard.takeDelays()
	if len(delays) == 0 {
		return nil, fmt.Errorf("no message came in %s", length)
	}
	got := figures{colStreams: float64(len(ids)), colP50: percentile(delays, 50), colP99: percentile(delays, 99)}
	got[colConnections], err = queryValue[float64](ctx, db, `
		select count(*)::float8 - 1 from pg_stat_activity where datname = current_database() and backend_type = 'client backend'`)
	return got, err
}

// openStream returns what reads a stream to its end, and times each message.
func openStream(ctx context.Context, url string, heard *tally) (read func() error, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The reader closes it.
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, fmt.Errorf("opening a stream: %s", response.Status)
	}
	return func() error {
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		for lines.Scan() {
			var message struct{ Data input }
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && json.Unmarshal([]byte(data), &message) == nil {
				heard.record(message.Data)
			}
		}
		return lines.Err()
	}, nil
}
