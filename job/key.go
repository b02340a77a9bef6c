package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/plumbing/journal"
)

// Key returns the idempotency key to give a provider. Inside a [Step] it is that step's own, and changes only when a replay
// asks for the finished step to be redone: an interrupted step keeps it. Elsewhere it is the job key, which never changes.
// It is empty if ctx is not that of an attempt.
func Key(ctx context.Context) string {
	jobKey := local.TaskFrom(ctx).JobKey
	name, nested := ctx.Value(inStep{}).(string)
	if !nested || jobKey == "" {
		return jobKey
	}
	run := journal.From(ctx)
	run.Mu.Lock()
	defer run.Mu.Unlock()
	sum := sha256.Sum256(fmt.Appendf(nil, "%s:%d:%s", jobKey, run.Kept.Redone[name], name))
	return hex.EncodeToString(sum[:16])
}
