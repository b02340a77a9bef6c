package githubactions_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/backend/internal/testworker"
)

func TestRunThatIsNotQueuedYetIsNotTakenForEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		b := f.node("a", f)
		job := dispatched(t, b, `{}`)
		f.next(refuse(http.StatusConflict, "Cannot cancel a workflow run that has not been queued yet."))
		if err := b.Abandon(t.Context(), job); err == nil || !strings.Contains(err.Error(), "queued yet") {
			t.Errorf("got the error %v, want GitHub's refusal", err)
		}
		if <-time.After(time.Minute); !f.started()[0].ended() {
			t.Error("the run goes on")
		}
	})
}

func TestDispatchThatAGoAwayLeftUnprocessedIsSentAgain(t *testing.T) {
	f := inMemory(t, untilCancelled)
	f.site = testworker.GoingAway(t, f)
	dispatched(t, f.backend(), `{}`)
	if n := len(f.started()); n != 1 {
		t.Errorf("one dispatch started %d runs", n)
	}
}
