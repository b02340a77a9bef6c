package scheduler

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

var demoCast = [][]string{
	{"   quick-reader", "read-invoice", "a Go function; goes first, and has one second"},
	{"   careful-reader", "read-invoice", "a SQL statement"},
	{"   mailer", "send-receipt", "an HTTP service that is having a bad day"},
	{"   archive", "file-invoice", "an HTTP service that is about to be deployed"},
	{"   payer", "pay-invoice", "a Go function of three steps"},
}

func demoWorkers(pool *pgxpool.Pool, service *services) []routing.Worker {
	const total = `select jsonb_build_object('cents', sum(line::bigint)) from jsonb_array_elements_text($1 -> 'lines') line`
	return []routing.Worker{
		{Name: "quick-reader", Capabilities: []string{"read-invoice"}, Priority: 10, Timeout: time.Second, Function: local.Func(readQuickly)},
		{Name: "careful-reader", Capabilities: []string{"read-invoice"}, Function: local.SQL{Query: total, Pool: pool}},
		{Name: "payer", Capabilities: []string{"pay-invoice"}, Function: local.Func(service.pay)},
		{
			Name: "mailer", Capabilities: []string{"send-receipt"}, Function: routing.None{}, Backend: "mailer",
			Retry: outcome.Retry{Delay: 300 * time.Millisecond, Backoff: outcome.Exponential},
		},
		{
			Name: "archive", Capabilities: []string{"file-invoice"}, Function: routing.None{}, Backend: "archive",
			Retry: outcome.Retry{Delay: 50 * time.Millisecond, Backoff: outcome.Fixed},
		},
	}
}

type invoice struct {
	Pages   int
	Blurred bool
	Lines   []int
}

func readQuickly(ctx context.Context, in invoice) (outcome.Outcome, error) {
	if in.Pages > 10 {
		return outcome.Decline("more than 10 pages"), nil
	}
	if in.Blurred {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	var cents int
	for _, line := range in.Lines {
		cents += line
	}
	return outcome.Succeed(map[string]int{"cents": cents}), nil
}

// services are the demo's HTTP workers, on loopback, each under its own name.
type services struct {
	http.Server
	mails atomic.Int32
	// archiveIsBack ends the archive's deploy.
	archiveIsBack atomic.Bool
	ledgerIsOpen  atomic.Bool
	transfers     atomic.Int32
}

var errLedgerClosed = errors.New("the ledger is closed")

// pay says in its output how often the money has moved.
func (s *services) pay(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
	if _, err := job.Step(ctx, "check", func(context.Context) (string, error) { return "in order", nil }); err != nil {
		return nil, err
	}
	if _, err := job.Step(ctx, "transfer", func(context.Context) (int32, error) { return s.transfers.Add(1), nil }); err != nil {
		return nil, err
	}
	_, err := job.Step(ctx, "book", func(context.Context) (string, error) {
		if !s.ledgerIsOpen.Load() {
			return "", errLedgerClosed
		}
		return "booked", nil
	})
	if errors.Is(err, errLedgerClosed) {
		return outcome.Fail(err.Error()), nil
	} else if err != nil {
		return nil, err
	}
	return outcome.Succeed(map[string]int32{"transfers": s.transfers.Load()}), nil
}

func startServices() (*services, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s, mux := new(services), http.NewServeMux()
	mux.HandleFunc("/mailer", func(w http.ResponseWriter, _ *http.Request) {
		if s.mails.Add(1) <= 2 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `{"sent": true}`)
	})
	mux.HandleFunc("/archive", func(w http.ResponseWriter, _ *http.Request) {
		if !s.archiveIsBack.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, `{"filed": true}`)
	})
	s.Addr, s.Handler = listener.Addr().String(), mux
	go func() { _ = s.Serve(listener) }()
	return s, nil
}
