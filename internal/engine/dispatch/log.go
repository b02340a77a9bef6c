package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
)

const (
	// logDelay is how long a line waits for others, so that a quick job's log is one write.
	logDelay = 20 * time.Millisecond
	// Of its unwritten lines an attempt keeps the first logRoom bytes and the last, which is what the database
	// would. While the process has over mostUnwritten, that shrinks to tightLogRoom.
	logRoom, tightLogRoom = 1 << 20, 8 << 10
	mostUnwritten         = 64 << 20
)

// unwritten is the size of the lines that wait in this process.
var unwritten atomic.Int64

func (j *storedJournal) Log(line joblog.Line) {
	if j.log.Load() == nil {
		j.log.CompareAndSwap(nil, &logWriter{d: j.d, job: j.a.Job, token: j.a.task.AttemptToken})
	}
	j.log.Load().Log(line)
}

func (j *storedJournal) Emit(ctx context.Context, data json.RawMessage) error {
	token := j.a.task.AttemptToken
	return refusal(j.d.store.Emit(ctx, token, secret.Without(j.d.Secrets.JSON(data), token)))
}

// withLog lets a backend add to the log of an awaited attempt, but for the lines that are no later than logged.
func (d *Dispatcher) withLog(ctx context.Context, a *attempt, logged time.Time) (_ context.Context, flush func()) {
	w := &logWriter{d: d, job: a.Job, token: a.task.AttemptToken, after: logged}
	return context.WithValue(ctx, joblog.Key{}, w), w.flush
}

// logWriter writes an attempt's lines in the background, also those that come after its end.
type logWriter struct {
	d     *Dispatcher
	job   int64
	token string
	// after, if set, is the time of the last line that the log has already.
	after time.Time
	// writing keeps writes in order.
	writing sync.Mutex

	mu      sync.Mutex
	waiting backlog
	// due is set while a write has yet to take the waiting lines.
	due *time.Timer
}

func (w *logWriter) Log(line joblog.Line) {
	if !w.after.IsZero() && !line.At.Truncate(time.Microsecond).After(w.after) {
		return
	}
	line, room := line.Fit(w.d.Secrets, w.token), logRoom
	if unwritten.Load() > mostUnwritten {
		room = tightLogRoom
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.waiting.size()
	w.waiting.add(line, room)
	unwritten.Add(w.waiting.size() - before)
	if w.due == nil {
		w.due = time.AfterFunc(logDelay, w.write)
	}
}

func (w *logWriter) write() {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.mu.Lock()
	taken, due := w.waiting, w.due
	w.waiting, w.due = backlog{}, nil
	w.mu.Unlock()
	if due == nil {
		return
	}
	due.Stop()
	defer unwritten.Add(-taken.size())
	if err := w.d.store.Log(w.d.recording, w.token, taken.lines()); err != nil && !errors.Is(err, store.ErrGone) {
		w.d.Logger.Warn("lines of a job's log could not be stored", "job_id", w.job, "error", err)
	}
}

// flush waits a while for the lines so far to be stored, so that whoever sees the attempt's end finds them.
func (w *logWriter) flush() {
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.write()
	}()
	select {
	case <-written:
	case <-time.After(lastWords):
	}
}

// backlog keeps the start and the end of any number of lines.
type backlog struct {
	head, tail         []joblog.Line
	headSize, tailSize int
	gap                joblog.Line
}

func (b *backlog) add(line joblog.Line, room int) {
	if b.head == nil {
		b.head = make([]joblog.Line, 0, 16)
	}
	if len(b.tail) == 0 && b.headSize < room {
		b.head, b.headSize = append(b.head, line), b.headSize+line.Size()
		return
	}
	b.tail, b.tailSize = append(b.tail, line), b.tailSize+line.Size()
	for b.tailSize-b.tail[0].Size() >= room {
		b.gap.At, b.gap.Dropped = b.tail[0].At, b.gap.Dropped+1
		b.tailSize -= b.tail[0].Size()
		b.tail[0], b.tail = joblog.Line{}, b.tail[1:]
	}
}

func (b *backlog) size() int64 { return int64(b.headSize + b.tailSize) }

func (b *backlog) lines() []joblog.Line {
	lines := b.head
	if b.gap.Dropped > 0 {
		lines = append(lines, b.gap)
	}
	return append(lines, b.tail...)
}
