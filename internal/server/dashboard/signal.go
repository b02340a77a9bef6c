package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

func (d *dashboard) signal(r *http.Request) (string, error) {
	name := r.Form.Get("name")
	var payload json.RawMessage
	if text := field(r, "payload"); text != "" {
		if err := json.Unmarshal([]byte(text), &payload); err != nil {
			return "", badRequest(`The payload is not JSON: %v. Write it like {"approved": true}, or leave it empty.`, err)
		}
	}
	send := func(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
		return d.jobs.SignalTx(ctx, tx, id, name, payload, jobs.WithSignalID(field(r, "signal_id")))
	}
	return d.changeJob(r, send, "Sent job %d the signal “"+strings.ReplaceAll(name, "%", "%%")+"”.", "so it takes no signal")
}
