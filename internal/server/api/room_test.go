package api

import (
	"testing"

	"github.com/sluice/sluice/internal/server/auth"
)

func TestNoOneCallerFillsARoom(t *testing.T) {
	r := newRoom("waits", 20)
	var leaves []func()
	fill := func(c auth.Caller, want int) {
		t.Helper()
		before := len(leaves)
		for leave, err := r.enter(c); err == nil; leave, err = r.enter(c) {
			leaves = append(leaves, leave)
		}
		if got := len(leaves) - before; got != want {
			t.Errorf("%v got %d places, want %d", c, got, want)
		}
	}
	fill(auth.Caller{Name: "shop"}, 20)
	fill(auth.Caller{Confinement: auth.Confinement{Tenants: []string{"a"}}}, 2)
	fill(auth.Caller{Confinement: auth.Confinement{Tenants: []string{"b"}}}, 2)
	fill(auth.Caller{Name: "ops"}, 16)
	leaves[0]()
	fill(auth.Caller{Name: "shop"}, 1)
}
