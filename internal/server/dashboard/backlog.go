package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/inspect"
)

// A load sums up unfinished jobs.
type load struct {
	Capability                              string
	Active, Ready, Held, BackingOff, NotDue int64
	// Worst is the wait most in need of an operator, of those that are not just for a time to come.
	Worst *inspect.Wait
	// Oldest is when the longest overdue job was due.
	Oldest time.Time
	// Erring is how many jobs keep erring, wherever they are, and FirstErring the oldest of them.
	Erring, FirstErring int64
}

func (l load) Overdue() int64 { return l.Ready + l.Held }

// add is called with the most urgent wait first.
func (l *load) add(w *inspect.Wait) {
	if w.Erring > 0 {
		l.Erring, l.FirstErring = l.Erring+w.Erring, min(cmp.Or(l.FirstErring, w.FirstErring), w.FirstErring)
	}
	switch {
	case w.InProgress:
		l.Active += w.Jobs
	case w.BackingOff():
		l.BackingOff += w.Jobs
	case !w.Due:
		l.NotDue += w.Jobs
	case w.Why() == inspect.Ready:
		l.Ready += w.Jobs
	default:
		l.Held += w.Jobs
	}
	if w.Overdue() || w.BackingOff() || w.Why().NeedsOperator() || w.Cause == "signal" || w.Cause == "children" {
		l.Worst = cmp.Or(l.Worst, w)
	}
	if w.Overdue() && (l.Oldest.IsZero() || w.Oldest.Before(l.Oldest)) {
		l.Oldest = w.Oldest
	}
}

// maxRows bounds each table that has no pages.
const maxRows = 200

// A backlog is all unfinished jobs. Its lists have the most urgent first, and maxRows at most.
type backlog struct {
	Total        load
	Capabilities []*load
	// Waits leaves out running jobs.
	Waits []inspect.Wait
	Cut   bool
}

func readBacklog(ctx context.Context, tx pgx.Tx, _ struct{}) (backlog, error) {
	waits, err := inspect.Waits(ctx, tx)
	slices.SortFunc(waits, func(a, b inspect.Wait) int {
		return cmp.Or(urgency(b)-urgency(a), cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.Why(), b.Why()), cmp.Compare(a.Example, b.Example))
	})
	var b backlog
	loads := map[string]*load{}
	for _, w := range waits {
		if loads[w.Capability] == nil {
			loads[w.Capability] = &load{Capability: w.Capability}
			b.Capabilities = append(b.Capabilities, loads[w.Capability])
		}
		loads[w.Capability].add(&w)
		b.Total.add(&w)
		if w.Why() != inspect.Running {
			b.Waits = append(b.Waits, w)
		}
	}
	// Busy capabilities stay in place from one refresh to the next.
	stuck := func(l *load) int { return rank(l.Worst != nil && l.Worst.Why().NeedsOperator()) }
	b.Cut = len(b.Capabilities) > maxRows || len(b.Waits) > maxRows
	b.Capabilities, b.Waits = b.Capabilities[:min(len(b.Capabilities), maxRows)], b.Waits[:min(len(b.Waits), maxRows)]
	slices.SortFunc(b.Capabilities, func(a, b *load) int { return cmp.Or(stuck(b)-stuck(a), cmp.Compare(a.Capability, b.Capability)) })
	return b, err
}

func urgency(w inspect.Wait) int {
	return 4*rank(w.Why().NeedsOperator()) + 2*rank(w.Overdue() || w.BackingOff()) + rank(w.Why().Explain().Tone == "warn")
}

func rank(is bool) int {
	if is {
		return 1
	}
	return 0
}

// Of returns one capability's load, or nil.
func (b backlog) Of(capability string) *load {
	if i := slices.IndexFunc(b.Capabilities, func(l *load) bool { return l.Capability == capability }); i >= 0 {
		return b.Capabilities[i]
	}
	return nil
}

var waitingTemplate = layout("waiting.html")

func (d *dashboard) waitingPage(*http.Request) (view, error) {
	return view{template: waitingTemplate, Title: "Waiting", Section: "/waiting", Data: d.backlog.request(struct{}{})()}, nil
}
