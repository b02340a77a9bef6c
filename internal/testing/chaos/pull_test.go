//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/internal/testing/pullworker"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

const (
	// pullerRole is that of a process which is no node, but an instance of the pull worker "puller".
	pullerRole = "puller"
	workToken  = "for-the-puller"
	heartbeat  = 2 * time.Second
)

var pullerLimit = routing.Limit{Concurrency: 25}

// sockets returns a directory for nodes to listen in, whose path is short enough for that.
func sockets(t *testing.T) string {
	dir, err := os.MkdirTemp("", "nodes") //nolint:usetesting // The test's own directory has its long name.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// serveAPI has a node take claims on a socket of its name, in place of any predecessor.
func serveAPI(spec Spec, node *sluice.Node) error {
	if spec.Sockets == "" {
		return nil
	}
	path := filepath.Join(spec.Sockets, spec.Name)
	_ = os.Remove(path)
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	handler := server.Handler(node, server.Options{Tokens: []server.Token{{Secret: workToken, Scopes: []server.Scope{server.Work}}}})
	go func() { _ = (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	return nil
}

// balanced sends each request to one of the nodes at random, and gives up on one that is frozen.
func balanced(dir string) *http.Client {
	return &http.Client{Timeout: heartbeat / 2, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			nodes, err := os.ReadDir(dir)
			if len(nodes) == 0 {
				return nil, fmt.Errorf("no node listens: %w", err)
			}
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, nodes[rand.IntN(len(nodes))].Name()))
		},
	}}
}

func runPuller(ctx context.Context, spec Spec) error {
	file, err := os.OpenFile(spec.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	note := func(method string, a pullworker.Attempt) plan {
		return journal{file}.note(method, store.PullBackend, routing.Task{
			JobID: a.JobID, Attempt: a.Attempt, Worker: "puller", IdempotencyKey: a.IdempotencyKey, JobKey: a.JobKey, Input: a.Input,
		})
	}
	client := balanced(spec.Sockets)
	if spec.Lease > 0 {
		client.Timeout = 0
	}
	fmt.Println("started")
	return pullworker.Worker{
		Client: client, URL: "http://nodes", Token: workToken,
		Claim: pullworker.Claim{
			Worker: "puller", Capabilities: []string{"pulled"}, Max: 15, Wait: 0.4, Heartbeat: max(heartbeat, spec.Lease).Seconds(),
			Priority: 1, Timeout: (3*time.Second + 20*spec.Lease).String(),
			Retry: json.RawMessage(`{"max_attempts": 3, "delay": "20ms"}`), Limit: json.RawMessage(`{"concurrency": ` + strconv.Itoa(pullerLimit.Concurrency) + `}`),
		},
		Work: func(ctx context.Context, a pullworker.Attempt) pullworker.Result {
			p := note("execute", a)
			switch {
			case p.Trouble == "stumble" && a.Attempt == 1:
				return pullworker.Result{Outcome: "error", Reason: "mishap"}
			case p.Trouble == "hang", p.Trouble == "hang once" && a.Attempt == 1:
				p.Takes = time.Hour
			}
			pause(ctx, p.Takes)
			record := concluded(p.Trouble, output{Job: a.JobID, Worker: "puller", Attempt: a.Attempt}).Record()
			return pullworker.Result{Outcome: string(record.Kind), Output: record.Output, Reason: record.Reason}
		},
		Taken: func(a pullworker.Attempt, r pullworker.Result) {
			if r.Outcome == "success" {
				note("success", a)
			}
		},
	}.Run(ctx)
}

func (c *cluster) startPuller(i int) {
	c.starts++
	c.pullers[i] = Start(c.t, Spec{
		Name: "puller " + strconv.Itoa(i), Role: pullerRole, Sockets: c.sockets, Journal: filepath.Join(c.journals, strconv.Itoa(c.starts)+".calls"),
	})
}

// pair is one node and one instance of a pull worker, each a process.
type pair struct {
	*cluster
	node, puller Spec
}

// newPair gives the pull worker a heartbeat, and a timeout that no test reaches.
func newPair(t *testing.T, heartbeat time.Duration) pair {
	url, dir, journals := pgtest.URL(t), sockets(t), t.TempDir()
	return pair{
		&cluster{t: t, pool: pgtest.Connect(t, url)},
		Spec{URL: url, Name: "one", Role: "steady", Lease: time.Minute, Sockets: dir, Journal: filepath.Join(journals, "node")},
		Spec{Name: "puller", Role: pullerRole, Lease: heartbeat, Sockets: dir, Journal: filepath.Join(journals, "puller")},
	}
}

func (p pair) until(sql string) {
	p.t.Helper()
	pgtest.Eventually(p.t, sql, func() bool { return pgtest.Value[bool](p.t, p.pool, sql) })
}

func (p pair) ends(want string) {
	p.t.Helper()
	p.until(`select finished_at is not null from sluice.jobs where id = 1`)
	if got := pgtest.Value[string](p.t, p.pool, `select string_agg(type, ' ' order by id) from sluice.events where job_id = 1`); got != want {
		p.t.Errorf("the job's history:\n got %s\nwant %s", got, want)
	}
}

func TestAKilledPullWorkersJobRunsAgainAndSpendsNoRetry(t *testing.T) {
	p := newPair(t, heartbeat)
	pgtest.Value[int64](t, p.pool, `select sluice.enqueue('pulled', '{"trouble": "hang once"}')`)
	Start(t, p.node)
	victim := Start(t, p.puller)
	p.until(`select state = 'running' from sluice.jobs where id = 1`)
	Start(t, p.puller)
	victim.Kill()
	p.ends("enqueued started interrupted recovered started succeeded")
	p.until(`select errors = 0 from sluice.any_job where id = 1`)
}

func TestAKilledNodeCostsAPullWorkersJobNothing(t *testing.T) {
	p := newPair(t, time.Minute)
	pgtest.Value[int64](t, p.pool, `select sluice.enqueue('pulled', '{"takes": 2000000000}')`)
	victim := Start(t, p.node)
	Start(t, p.puller)
	pgtest.Eventually(t, "the worker to have the job", func() bool {
		calls, _ := os.ReadFile(p.puller.Journal)
		return len(calls) > 0
	})
	victim.Kill()
	// The node is declared dead, and its claims taken back, while the worker has nobody to talk to.
	successor := p.node
	successor.Sockets = ""
	deaf := Start(t, successor)
	p.until(`select count(*) = 1 from sluice.nodes`)
	p.until(`select not exists (select from sluice.claim where process not in (select id from sluice.process))`)
	deaf.Stop()
	Start(t, p.node)
	p.ends("enqueued started succeeded")
}
