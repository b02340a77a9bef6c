package schedule_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/schedule"
)

func TestLargeInputsMakeAPageShorter(t *testing.T) {
	f := setUp(t)
	input := strings.Repeat("x", 1_000_000)
	for i := range 20 {
		must(t, f.Put(t.Context(), schedule.Schedule{Name: fmt.Sprint(i), Capability: "bill", Input: input, Every: time.Hour}))
	}
	first, err := f.List(t.Context(), schedule.Filter{})
	must(t, err)
	rest, err := f.List(t.Context(), schedule.Filter{Cursor: first.Next})
	must(t, err)
	if sizes := []int{len(first.Schedules), len(rest.Schedules)}; !slices.Equal(sizes, []int{17, 3}) || rest.Next != "" {
		t.Errorf("the pages have %v schedules, and the last has the cursor %q", sizes, rest.Next)
	}
}
