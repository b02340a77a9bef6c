package recipes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
)

// Draft writes about a topic, while its user reads along.
const Draft = jobs.Kind[string, string]("draft")

func (a *App) draft(ctx context.Context, topic string) (text string, _ error) {
	for piece, err := range a.Compose(ctx, topic) {
		if err != nil {
			return "", err
		}
		if err := job.Emit(ctx, piece); err != nil {
			return "", err
		}
		text += piece
	}
	return text, nil
}

// StartDraft goes behind your own sign-in. It answers with the address of the new job's stream.
func (a *App) StartDraft(w http.ResponseWriter, r *http.Request) {
	client := jobs.NewClient(a.Pool)
	var token jobs.StreamToken
	id, err := Draft.Enqueue(r.Context(), client, r.FormValue("topic"))
	if err == nil {
		token, err = client.Token(r.Context(), id, time.Hour)
	}
	if err != nil {
		http.Error(w, "try again", http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(fmt.Sprintf("%s/v1/jobs/%d/stream?token=%s", a.SluiceURL, id, token.Token))
}
