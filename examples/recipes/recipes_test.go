package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/examples/recipes"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/sluicetest"
)

// world is the application, and what it has asked of others.
type world struct {
	recipes.App
	t      *testing.T
	client *jobs.Client

	mu    sync.Mutex
	calls []string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	pool := pgtest.Pool(t)
	w := &world{App: recipes.App{Pool: pool}, t: t, client: jobs.NewClient(pool)}
	w.exec(recipes.Schema)
	w.Notify = func(_ context.Context, team, message string) error {
		w.call(team + ": " + message)
		return nil
	}
	return w
}

// call notes a call, and returns how many there have been.
func (w *world) call(what string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, what)
	return len(w.calls)
}

func (w *world) exec(sql string) {
	if _, err := w.Pool.Exec(w.t.Context(), sql); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) drain() { sluicetest.Drain(w.t, w.Pool, w.Config()) }

func (w *world) wantCalls(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.calls, want) {
		w.t.Errorf("the calls are %q, want %q", w.calls, want)
	}
}

func (w *world) wantRow(sql, want string) {
	w.t.Helper()
	var got string
	if err := w.Pool.QueryRow(w.t.Context(), `select r::text from (`+sql+`) r`).Scan(&got); err != nil || got != want {
		w.t.Errorf("%s: got %s (%v), want %s", sql, got, err, want)
	}
}

func enqueue[In, Out any](w *world, kind jobs.Kind[In, Out], in In) int64 {
	id, err := kind.Enqueue(w.t.Context(), w.client, in)
	if err != nil {
		w.t.Fatal(err)
	}
	return id
}

func wantOutput[In, Out any](w *world, kind jobs.Kind[In, Out], id int64, want string) {
	w.t.Helper()
	ended, err := w.client.Get(w.t.Context(), id)
	out, outErr := kind.Output(ended)
	if err := errors.Join(err, outErr); err != nil || fmt.Sprint(out) != want {
		w.t.Errorf("job %d gave %v (%v), want %s", id, out, err, want)
	}
}

func TestPaymentHappensOnceThoughItsFirstCommitFails(t *testing.T) {
	w := newWorld(t)
	w.Charge = func(context.Context, string, int) (string, error) { return fmt.Sprint("ch_", w.call("charge")), nil }
	w.exec(`
		create sequence commits;
		create function fail_once() returns trigger language plpgsql as $$
		begin assert nextval('commits') > 1; return null; end $$;
		create constraint trigger fail_once after insert on ledger initially deferred for each row execute function fail_once()`)
	order := recipes.Order{ID: 7, Cents: 500}
	id := enqueue(w, recipes.Pay, order)
	w.drain()
	wantOutput(w, recipes.Pay, id, "ch_1")
	w.wantCalls("charge")
	w.wantRow(`select count(*), min(charge_id), (select max(attempts) from sluice.jobs) from ledger`, "(1,ch_1,2)")
	sluicetest.RequireEnqueued(t, w.Pool, recipes.SendReceipt, order)
}

// readEmails reads a file of 1,200 addresses.
func readEmails(_ context.Context, file string, offset, limit int) (emails []string, total int, err error) {
	if file == "broken.csv" {
		return nil, 0, outcome.FailWith(errors.New("it has no header"))
	}
	for i := offset; i < min(offset+limit, 1200); i++ {
		emails = append(emails, fmt.Sprint(i, "@example.com"))
	}
	return emails, 1200, nil
}

func TestImportResumesWhereItBrokeOff(t *testing.T) {
	w := newWorld(t)
	w.ReadEmails = func(ctx context.Context, file string, offset, limit int) ([]string, int, error) {
		if w.call(fmt.Sprint(offset)) == 3 {
			return nil, 0, errors.New("the connection was reset")
		}
		return readEmails(ctx, file, offset, limit)
	}
	id := enqueue(w, recipes.Import, "contacts.csv")
	w.drain()
	wantOutput(w, recipes.Import, id, "1200")
	w.wantCalls("0", "500", "1000", "1000", "1200")
	w.wantRow(`select count(*), count(distinct email), (select progress -> 'done' from sluice.jobs) from contact`, "(1200,1200,1200)")
}

func TestReviewAsksOnceAndEndsWithADecisionOrWithout(t *testing.T) {
	w := newWorld(t)
	decided := enqueue(w, recipes.Review, recipes.Order{ID: 7})
	w.drain()
	if _, err := w.client.Signal(t.Context(), decided, "decided", recipes.Decision{Approved: true, By: "finance"}); err != nil {
		t.Fatal(err)
	}
	ignored := enqueue(w, recipes.Review, recipes.Order{ID: 8})
	w.drain()
	sluicetest.TimeOut(t, w.Pool, ignored)
	w.drain()
	wantOutput(w, recipes.Review, decided, "{true finance}")
	wantOutput(w, recipes.Review, ignored, "{false nobody}")
	w.wantCalls("finance: Decide on order 7 in job 1.", "finance: Decide on order 8 in job 2.")
}

func TestImportAllSumsUpItsChildrenAndNamesTheirFailures(t *testing.T) {
	w := newWorld(t)
	w.ReadEmails = readEmails
	id := enqueue(w, recipes.ImportAll, []string{"a.csv", "broken.csv", "b.csv"})
	w.drain()
	wantOutput(w, recipes.ImportAll, id, `{2400 map[broken.csv:faulted: reroutes_exhausted: worker "import" failed: it has no header]}`)
}

func TestManyEditsAreIndexedOnce(t *testing.T) {
	w := newWorld(t)
	w.Index = func(_ context.Context, _ int, text string) error {
		w.call(text)
		return nil
	}
	for _, text := range []string{"a", "ab", "abc"} {
		if err := w.Save(t.Context(), 7, text); err != nil {
			t.Fatal(err)
		}
	}
	w.drain()
	w.wantCalls("abc")
}

func TestFaultedPaymentRaisesAnAlert(t *testing.T) {
	w := newWorld(t)
	w.Charge = func(context.Context, string, int) (string, error) {
		return "", outcome.FailWith(errors.New("card expired"))
	}
	enqueue(w, recipes.Pay, recipes.Order{})
	w.drain()
	w.wantCalls(`on-call: Job 1 (pay) has faulted: reroutes_exhausted: worker "pay" failed: card expired`)
}

// excerpt matches a link to a recipe's file, and the block of code that it introduces.
var excerpt = regexp.MustCompile("(?s)examples/recipes/([\\w.]+)\\):\n\n```\\w+\n(.*?)```")

func TestTheManualShowsEachRecipeAsItIs(t *testing.T) {
	pages, err := filepath.Glob("../../docs/how-to/*.md")
	if err != nil {
		t.Fatal(err)
	}
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	shown := 0
	for _, name := range pages {
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range excerpt.FindAllStringSubmatch(string(page), -1) {
			shown++
			if file, err := os.ReadFile(match[1]); err != nil || !strings.Contains(words(string(file)), words(match[2])) {
				t.Errorf("%s shows code that is not in %s (%v):\n%s", name, match[1], err, match[2])
			}
		}
	}
	if shown == 0 {
		t.Error("no how-to shows a recipe")
	}
}
