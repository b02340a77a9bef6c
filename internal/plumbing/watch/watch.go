// Package watch reads jobs' streams. However many wait for news, one statement at a time asks for them all.
package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// The types of events. Gone stands for a job that does not exist.
const (
	Progress = "progress"
	Message  = "message"
	End      = "end"
	Gone     = "gone"
)

const (
	// shortestPause is between two looks. After a slow one the pause is longer, so that they take a third of one connection's time.
	shortestPause = 25 * time.Millisecond
	// longestPause is also that after a failure.
	longestPause = time.Second
	lookTime     = 30 * time.Second

	// For each crowd of positions, one more quick look, which only messages answer, comes between two whole ones.
	crowd = 1000
	// mostPages is how many positions sluice.watch answers at once.
	mostPages = 250
)

// An Event is a part of a stream. Readers at the same position share its Data.
type Event struct {
	ID, Type string
	Data     json.RawMessage
}

// A Position is a place in a job's stream: after the event with some id, or at the start if that is empty.
type Position struct {
	Job   int64
	After string
}

var idPattern = regexp.MustCompile(`^([0-9]+)-[0-9]{1,18}-[0-9a-f]{0,16}-[0-9a-f]{0,16}$`)

// Check refuses an id that is not one of the job's. A [Reader] takes only positions that have passed.
func (p Position) Check() error {
	if match := idPattern.FindStringSubmatch(p.After); p.After != "" && (match == nil || match[1] != strconv.FormatInt(p.Job, 10)) {
		return fmt.Errorf("the last event's id is not one of job %d's: give it as it came, or none to read from the start", p.Job)
	}
	return nil
}

// A Reader is safe for concurrent use. It has a goroutine only while someone waits.
type Reader struct {
	pool connect.Pool
	// report is told the first of each run of failures.
	report func(error)

	mu      sync.Mutex
	looking bool
	waiting map[Position]*wait
}

// A wait is shared by all who are at one position. Events and err are set before done is closed.
type wait struct {
	waiters int
	done    chan struct{}
	events  []Event
	err     error
}

// NewReader returns a reader that works on pool, and calls report when its looks begin to fail.
func NewReader(pool connect.Pool, report func(error)) *Reader {
	return &Reader{pool: pool, report: report, waiting: map[Position]*wait{}}
}

// Read returns the page of events after a position, which is empty if there is no news.
// The stream of a final job always has its end, even after that.
func (r *Reader) Read(ctx context.Context, at Position) ([]Event, error) {
	pages, err := r.look(ctx, []Position{at}, false)
	return pages[at], err
}

// Wait is [Reader.Read] once there is news. It holds no connection, and nothing is kept for a caller between its calls.
func (r *Reader) Wait(ctx context.Context, at Position) ([]Event, error) {
	w := r.join(at)
	select {
	case <-w.done:
		return w.events, w.err
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		if w.waiters--; w.waiters == 0 && r.waiting[at] == w {
			delete(r.waiting, at)
		}
		return nil, ctx.Err()
	}
}

func (r *Reader) join(at Position) *wait {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.waiting[at]
	if w == nil {
		w = &wait{done: make(chan struct{})}
		r.waiting[at] = w
	}
	w.waiters++
	if !r.looking {
		r.looking = true
		go r.keepLooking()
	}
	return w
}

func (r *Reader) keepLooking() {
	for pause, failing, quick := shortestPause, false, 0; ; {
		<-time.After(pause)
		positions := r.awaited()
		if len(positions) == 0 {
			return
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), lookTime)
		onMessages := quick < len(positions)/crowd
		pages, err := r.look(ctx, positions, onMessages)
		cancel()
		if onMessages {
			quick++
		} else if len(pages) < mostPages {
			quick = 0
		}
		pause = min(max(shortestPause, 2*time.Since(began)), longestPause)
		if err != nil {
			if pause = longestPause; !failing {
				r.report(err)
			}
		}
		failing = err != nil
		r.deliver(pages, err)
	}
}

// awaited returns the positions in a map's random order, so that none is always among those that a full look leaves out.
// If there are none, the caller must stop looking.
func (r *Reader) awaited() []Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.looking = len(r.waiting) > 0
	return slices.Collect(maps.Keys(r.waiting))
}

func (r *Reader) deliver(pages map[Position][]Event, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for at, w := range r.waiting {
		if events := pages[at]; err != nil || events != nil {
			w.events, w.err = events, err
			close(w.done)
			delete(r.waiting, at)
		}
	}
}

func (r *Reader) look(ctx context.Context, positions []Position, onMessages bool) (map[Position][]Event, error) {
	jobs, after := make([]int64, len(positions)), make([]string, len(positions))
	for i, at := range positions {
		jobs[i], after[i] = at.Job, at.After
	}
	var (
		pages = map[Position][]Event{}
		place int
		event Event
	)
	rows, _ := r.pool.Query(ctx, `
		select place, coalesce(id, ''), event, data from sluice.watch($1, array_replace($2::text[], '', null), $3)`, jobs, after, onMessages)
	_, err := pgx.ForEachRow(rows, []any{&place, &event.ID, &event.Type, (*[]byte)(&event.Data)}, func() error {
		at := positions[place-1]
		pages[at], event = append(pages[at], event), Event{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return pages, nil
}
