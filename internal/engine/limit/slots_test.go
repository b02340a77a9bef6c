package limit

import (
	"testing"
	"testing/synctest"
)

func granted(t *Turn) bool {
	select {
	case <-t.granted:
		return true
	default:
		return false
	}
}

func TestFreedSlotGoesToTheFirstOfTheHighestPriority(t *testing.T) {
	s := NewSlots(1, func() {})
	holder, low, first, second := s.Join(4), s.Join(3), s.Join(1), s.Join(1)
	line := []*Turn{holder, first, second, low}
	for i := range line {
		for j, waiting := range line {
			if granted(waiting) != (j <= i) {
				t.Fatalf("after %d releases, turn %d: granted is %v", i, j, granted(waiting))
			}
		}
		s.Release()
	}
}

func TestWorkersOwnQueueGoesBeforeRoutedJobs(t *testing.T) {
	woken := 0
	s := NewSlots(1, func() { woken++ })
	s.Join(2)
	if n := s.Reserve(10); n != 0 {
		t.Fatalf("reserved %d of no free slots", n)
	}
	routed := s.Join(1)
	s.Release()
	if woken != 1 || granted(routed) {
		t.Fatalf("woken %d times, and the routed job's grant is %v", woken, granted(routed))
	}
	s.Emptied(s.Reserve(10))
	if !granted(routed) {
		t.Error("the queue was empty, and the routed job still waits")
	}
}

func TestRoutingStopsWaitingForACongestedWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(1, func() {})
		s.Join(2)
		if s.Join(2).Wait(t.Context(), nil) || s.Join(2) != nil {
			t.Fatal("a job waits for a worker that kept the last one waiting")
		}
		s.Release()
		if !s.Join(2).Wait(t.Context(), nil) {
			t.Error("a free slot was not given")
		}
	})
}

func TestAWorkerWithoutALimitNeverUsesUpItsAllowance(t *testing.T) {
	s := NewSlots(Unbounded, func() {})
	s.Allow(s.Mark(), Unbounded, Unbounded)
	s.taken += Unbounded
	if n := s.ReserveRouted(10); n != 10 {
		t.Errorf("after %d starts and no new word, %d slots are free", Unbounded, n)
	}
}
