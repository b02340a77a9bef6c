package job

import (
	"context"
	"math"
	"strings"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// Progress says how far the job is. Pass a total of zero if you do not know it. It never waits, so call it as
// often as you like: the latest is written once a second, and when the attempt ends. Outside an attempt it does nothing.
func Progress[N ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float64](ctx context.Context, done, total N) {
	if run := journal.From(ctx); run != nil {
		run.Mu.Lock()
		defer run.Mu.Unlock()
		run.Progress.Done, run.Progress.Total = amount(float64(done)), amount(float64(total))
		run.Journal.Progress(run.Progress)
	}
}

func amount(n float64) float64 {
	if math.IsNaN(n) {
		return 0
	}
	return min(max(n, 0), 1e19)
}

// longestMessage is in characters.
const longestMessage = 1000

// ProgressMessage says what the job is doing, beside its [Progress]. A long message is cut.
func ProgressMessage(ctx context.Context, message string) {
	if run := journal.From(ctx); run != nil {
		text := []rune(strings.ReplaceAll(message, "\x00", "\uFFFD"))
		run.Mu.Lock()
		defer run.Mu.Unlock()
		run.Progress.Message = string(text[:min(len(text), longestMessage)])
		run.Journal.Progress(run.Progress)
	}
}
