package pull

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestASecretIsBlankedOutOfAGoFunctionsProgress(t *testing.T) {
	w := configured("near", 0)
	w.Function = local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
		job.ProgressMessage(ctx, "hunter2"+strings.Repeat("!", 993)) // It is as long as a message may be, and its blank is longer.
		return outcome.Success{}, nil
	})
	n := newCluster(t).start(sluice.Config{Workers: []routing.Worker{w}, Secrets: []string{"hunter2"}})
	id := n.add(1)
	n.until(`select state = 'succeeded' from sluice.jobs where id = $1`, id)
	n.want("[redacted]"+strings.Repeat("!", 990), `select progress ->> 'message' from sluice.jobs where id = $1`, id)
}
