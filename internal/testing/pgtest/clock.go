//go:build peers

package pgtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/devdb"
)

// NewServerAhead is [NewServer] with a clock that is ahead of this machine's, or behind it if by is negative.
func NewServerAhead(t testing.TB, by time.Duration) *Server {
	t.Helper()
	s := fakeTimeServer(t, fmt.Sprintf("FAKETIME=%+.0f", by.Seconds()))
	before := time.Now().Add(by - time.Second)
	var now time.Time
	s.must(Connect(t, s.URL()).QueryRow(t.Context(), `select now()`).Scan(&now))
	if now.Before(before) || now.After(time.Now().Add(by+time.Second)) {
		t.Fatalf("the server's clock says %s, which is not %s ahead", now, by)
	}
	return s
}

// NewServerWithClock is [NewServer] with a function that sets how far its clock is ahead of this machine's, at once.
func NewServerWithClock(t testing.TB) (s *Server, setAhead func(time.Duration)) {
	t.Helper()
	file, err := os.CreateTemp("", "sluice-clock")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = file.Close(), os.Remove(file.Name()) })
	setAhead = func(by time.Duration) {
		// Each offset is as long as the last, so the server never reads an empty file.
		if _, err := file.WriteAt(fmt.Appendf(nil, "%+010.0f\n", by.Seconds()), 0); err != nil {
			t.Fatal(err)
		}
	}
	setAhead(0)
	// The server may run as another user.
	if err := file.Chmod(0o644); err != nil {
		t.Fatal(err)
	}
	return fakeTimeServer(t, "FAKETIME_TIMESTAMP_FILE="+file.Name(), "FAKETIME_NO_CACHE=1"), setAhead
}

func fakeTimeServer(t testing.TB, env ...string) *Server {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	if len(found) == 0 {
		t.Fatal("install libfaketime, which sets the server's clock")
	}
	return migratedServer(t, devdb.Options{Env: append(env, "LD_PRELOAD="+found[0], "FAKETIME_DONT_FAKE_MONOTONIC=1")})
}
