package store

import (
	"context"
	"encoding/json"
	"io"
	"testing"

	"github.com/sluice/sluice/internal/plumbing/joblog"
)

func TestWriteWhoseAnswerWasLostIsSentAgainWithItsKey(t *testing.T) {
	for kind, write := range map[string]func(*Store) error{
		"lines":     func(s *Store) error { return s.Log(t.Context(), "token", []joblog.Line{{Message: "hello"}}) },
		"a message": func(s *Store) error { return s.Emit(t.Context(), "token", json.RawMessage(`1`)) },
	} {
		var keys []int64
		s := &Store{logs: NewLogs(func(_ context.Context, _ string, args ...any) ([]string, error) {
			if keys = append(keys, args[len(args)-1].([]int64)...); len(keys) == 1 {
				return nil, io.ErrUnexpectedEOF
			}
			return []string{"stored"}, nil
		})}
		for range 2 {
			if err := write(s); err != nil {
				t.Fatal(err)
			}
		}
		if len(keys) != 3 || keys[0] == 0 || keys[1] != keys[0] || keys[2] == keys[0] {
			t.Errorf("%s: got the keys %v, want one key twice and then another", kind, keys)
		}
	}
}
