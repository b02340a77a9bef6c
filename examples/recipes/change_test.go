package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/examples/recipes"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/sluicetest"
)

// openShop has the nth call of all end with errs[n].
func (w *world) openShop(errs map[int]error) {
	act := func(name string) func(context.Context, recipes.Order) (struct{}, error) {
		return func(context.Context, recipes.Order) (struct{}, error) { return struct{}{}, errs[w.call(name)] }
	}
	w.Shop = recipes.Shop{Reserve: act("reserve"), Release: act("release"), Charge: act("charge"), Refund: act("refund"), Ship: act("ship")}
}

func TestOrderIsNotUndoneByAWaitOrAPassingError(t *testing.T) {
	w := newWorld(t)
	w.openShop(map[int]error{3: errors.New("the carrier is away")})
	id := enqueue(w, recipes.Fulfil, recipes.Order{ID: 7})
	w.drain()
	w.exec(fmt.Sprintf(`select sluice.signal(%d, 'packed')`, id))
	w.drain()
	wantOutput(w, recipes.Fulfil, id, "{}")
	w.wantCalls("reserve", "charge", "ship", "ship")
}

func TestOrderThatIsCancelledMidwayIsUndoneOnceAndLastStepFirst(t *testing.T) {
	w := newWorld(t)
	w.openShop(map[int]error{3: errors.New("the bank is away")})
	id := enqueue(w, recipes.Fulfil, recipes.Order{ID: 7})
	w.drain()
	w.exec(fmt.Sprintf(`select sluice.cancel(%d)`, id))
	w.drain()
	w.wantCalls("reserve", "charge", "refund", "refund", "release")

	w.calls = nil
	w.exec(fmt.Sprintf(`select sluice.replay(%d), sluice.signal(%[1]d, 'packed')`, id))
	w.drain()
	if refused, err := w.client.Get(t.Context(), id); refused.State != jobs.Faulted || !strings.Contains(refused.Reason, `step "reserve" was given`) {
		t.Errorf("the replay of the undone order is %s: %s (%v)", refused.State, refused.Reason, err)
	}
	w.wantCalls()

	w.openShop(nil)
	w.exec(fmt.Sprintf(`select sluice.replay(%d, from_step => 'reserve')`, id))
	w.drain()
	w.wantCalls("reserve", "charge", "ship")
}

func TestOrderThatFaultsIsUndoneOnlyOnceItIsCancelled(t *testing.T) {
	w := newWorld(t)
	w.openShop(map[int]error{2: outcome.FailWith(errors.New("card expired"))})
	id := enqueue(w, recipes.Fulfil, recipes.Order{ID: 7})
	w.drain()
	w.wantCalls("reserve", "charge")
	w.exec(fmt.Sprintf(`select sluice.cancel(%d), sluice.cancel(%[1]d)`, id))
	w.drain()
	w.wantCalls("reserve", "charge", "refund", "release")
}

// earlierTrial is the code that sleeping jobs began under.
func earlierTrial(ctx context.Context, email string) (none struct{}, err error) {
	type account struct {
		Mail string `json:"mail"`
	}
	if _, err := job.Step(ctx, "open", func(context.Context) (account, error) { return account{email}, nil }); err != nil {
		return none, err
	}
	return none, job.Sleep(ctx, "trial", 30*24*time.Hour)
}

func TestTrialThatSleptThroughADeployIsRemindedAndNotGreetedLate(t *testing.T) {
	w := &world{t: t}
	w.Notify = func(_ context.Context, to, message string) error {
		w.call(to + ": " + message)
		return nil
	}
	var trial routing.Worker
	for _, worker := range w.Config().Workers {
		if worker.Name == string(recipes.Trial) {
			trial = worker
		}
	}
	asleep := sluicetest.NewJob(t, recipes.Trial, recipes.Trial.Worker(earlierTrial), "ada")
	if _, err := asleep.Attempt(); !errors.Is(err, job.ErrSuspended) {
		t.Fatal(err)
	}
	asleep.Deploy(trial)
	for _, j := range []*sluicetest.Job[struct{}]{asleep, sluicetest.NewJob(t, recipes.Trial, trial, "bob")} {
		if _, err := j.Run(); err != nil {
			t.Error(err)
		}
	}
	w.wantCalls("ada: Your trial has ended.", "bob: Welcome.", "bob: Your trial has ended.")
}
