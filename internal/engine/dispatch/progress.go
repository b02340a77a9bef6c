package dispatch

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/jobs"
)

// progressEvery is the least time between two writes of a running attempt's progress.
const progressEvery = time.Second

// progressWriter writes an attempt's latest progress in the background.
type progressWriter struct {
	d       *Dispatcher
	attempt *store.Attempt
	// writing keeps writes in order.
	writing sync.Mutex

	mu              sync.Mutex
	latest, written jobs.Progress
	busy, closed    bool
}

func (w *progressWriter) set(p jobs.Progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest = p; !w.busy && !w.closed {
		w.busy = true
		go w.tick()
	}
}

func (w *progressWriter) tick() {
	w.mu.Lock()
	busy := w.latest != w.written && !w.closed
	w.busy = busy
	w.mu.Unlock()
	if busy {
		w.write()
		time.AfterFunc(progressEvery, w.tick)
	}
}

// write gives up after a while. If the attempt goes on, the next tick tries again.
func (w *progressWriter) write() {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.mu.Lock()
	p, changed := w.latest, w.latest != w.written
	w.mu.Unlock()
	shown := p
	shown.Message = w.d.Secrets.Message(p.Message)
	encoded, err := json.Marshal(shown)
	if err != nil || !changed {
		return
	}
	ctx, cancel := context.WithTimeout(w.d.recording, lastWords)
	defer cancel()
	if w.d.store.RecordProgress(ctx, w.attempt, encoded) == nil {
		w.mu.Lock()
		w.written = p
		w.mu.Unlock()
	}
}

// close writes the attempt's last word.
func (w *progressWriter) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.write()
}
