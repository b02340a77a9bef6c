package limit

import (
	"slices"
	"testing"
)

func isDone(p *Poll[string]) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func TestAWaitingPollIsCapacityWithinTheWorkersAllowance(t *testing.T) {
	slots := NewSlots(Unbounded, func() {})
	l := NewLobby[string](slots)
	if n := l.Reserve(10); n != 0 {
		t.Fatalf("reserved %d with no poll", n)
	}
	l.Join(5, "")
	slots.Allow(slots.Mark(), 3, Unbounded)
	if n := l.Reserve(10); n != 3 {
		t.Fatalf("reserved %d, where 3 may start", n)
	}
	l.GiveBack(3)
	slots.Allow(slots.Mark(), Unbounded, Unbounded)
	if first, second := l.Reserve(10), l.Reserve(10); first != 5 || second != 0 {
		t.Fatalf("reserved %d and then %d, for a poll of 5", first, second)
	}
}

func TestAPollThatIsOutOfTimeStaysForTheClaimUnderWay(t *testing.T) {
	slots := NewSlots(Unbounded, func() {})
	l := NewLobby[string](slots)
	p := l.Join(3, "")
	l.Reserve(3)
	if p.Leave(); isDone(p) {
		t.Fatal("the poll left a reservation without room")
	}
	first, second := l.Seat(true), l.Seat(true)
	l.GiveBack(1)
	if second.Vacate(); isDone(p) {
		t.Fatal("the poll left while a job was starting")
	}
	if !first.Fill("started") || !isDone(p) {
		t.Fatal("the poll did not leave with its attempt")
	}
	if got, busy := p.Drop(), slots.Usage().Busy; !slices.Equal(got, []string{"started"}) || busy != 0 {
		t.Errorf("the poll has %q, and %d slots are still taken", got, busy)
	}
}

func TestAPollThatIsCutTakesNothingAndKeepsNoSlot(t *testing.T) {
	slots := NewSlots(Unbounded, func() {})
	l := NewLobby[string](slots)
	p := l.Join(2, "")
	l.Reserve(2)
	seat := l.Seat(true)
	p.Drop()
	if seat.Fill("started") || l.Seat(true) != nil {
		t.Error("a poll that was cut took a job")
	}
	if busy := slots.Usage().Busy; busy != 0 {
		t.Errorf("%d slots are still taken", busy)
	}
}
