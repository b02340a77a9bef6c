package memory

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// take asks for room in the background. The function that it returns says whether the room has been given.
func take(ctx context.Context, b *Budget, n int64) (given func() bool) {
	got := make(chan func(), 1)
	go func() {
		if done, err := b.Take(ctx, n); err == nil {
			got <- done
		}
	}()
	return func() bool {
		synctest.Wait()
		return len(got) > 0
	}
}

func TestOnlyLargeSizesWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100, 10)
		done, err := b.Take(t.Context(), 1000)
		if err != nil {
			t.Fatal(err)
		}
		large, small := take(t.Context(), b, 11), take(t.Context(), b, 10)
		if large() || !small() {
			t.Errorf("with no room left, the large size got it: %t, the small one: %t", large(), small())
		}
		if done(); !large() {
			t.Error("the room was not given back")
		}
	})
}

func TestHeldRoomLastsUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100, 10)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done, err := b.Take(Hold(ctx), 60)
		if err != nil {
			t.Fatal(err)
		}
		done()
		next := take(t.Context(), b, 60)
		if next() {
			t.Error("the room was given back before its context ended")
		}
		if cancel(); !next() {
			t.Error("the room was not given back")
		}
	})
}

func TestAReservationGivesUpInTimeAndLastsUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100, 10)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if err := b.Reserve(ctx, 60, 0); err != nil {
			t.Fatal(err)
		}
		if err := b.Reserve(t.Context(), 60, time.Minute); !errors.Is(err, ErrNoRoom) {
			t.Errorf("with no room left, got %v", err)
		}
		time.AfterFunc(time.Second, cancel)
		if err := b.Reserve(t.Context(), 60, time.Minute); err != nil {
			t.Errorf("once the room was given back, got %v", err)
		}
	})
}
