package loop_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
)

func TestHurriedLoopComesRoundAndStallsSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			stalls loop.Stalls
			rounds atomic.Int32
		)
		go loop.Loop{Name: "releasing", Every: time.Second, Do: func(context.Context) (bool, error) {
			rounds.Add(1)
			return false, errFull
		}}.Run(loop.WithStalls(loop.Hurry(t.Context()), &stalls), slog.New(slog.DiscardHandler))

		wantAfter(t, 900*time.Millisecond, &stalls, "")
		wantAfter(t, 200*time.Millisecond, &stalls, "releasing: the disk is full")
		if got := rounds.Load(); got != 6 {
			t.Errorf("there were %d rounds, want 6", got)
		}
	})
}
