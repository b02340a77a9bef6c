package storable_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

func TestOnlyTextThatCannotBeStoredIsRefused(t *testing.T) {
	type row struct {
		Name    *string
		Skipped string `json:"-"`
		hidden  string
		Raw     json.RawMessage
	}
	type link struct {
		*link
		*row
		Raw json.RawMessage
	}
	ring := &link{Raw: json.RawMessage(`"\ufffd"`)}
	ring.link = ring
	const fine = "<nil>"
	for i, c := range []struct {
		value any
		want  string
	}{
		{"é😀\ufffd", fine},
		{`\u0000 \ud800 \ufffd`, fine},
		{json.RawMessage(`"\ud83d\ude00 \ufffd \\ud800"`), fine},
		{row{Skipped: "\xff", hidden: "\xff", Raw: json.RawMessage(`"\ufffd"`)}, fine},
		{ring, fine},
		{link{row: &row{Name: new("\xff")}}, "UTF-8"},
		{"caf\xe9", "UTF-8"},
		{map[string]int{"\xff": 1}, "UTF-8"},
		{[]any{nil, &row{Name: new("\xff")}}, "UTF-8"},
		{json.RawMessage("\"\xff\""), "UTF-8"},
		{"\\\x00", "NUL"},
		{json.RawMessage(`"\ud83d"`), "surrogate"},
		{json.RawMessage(`"\uDE00\uD83D"`), "surrogate"},
		{json.RawMessage(`"\ud83d\u0041"`), "surrogate"},
	} {
		if _, err := storable.Marshal(c.value); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("value %d: got %v, want %s", i, err, c.want)
		}
	}
}
