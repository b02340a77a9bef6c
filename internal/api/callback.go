package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// CallbackPath is where asynchronous workers report. A node's callback URL is its public URL with this added.
const CallbackPath = "/v1/callback"

func (s *Server) callback(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), workTime)
	defer cancel()
	const limit = 4 << 20
	token := bearer(r.Header.Get("Authorization"))
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		refuse(w, http.StatusBadRequest, "the body broke off: send it again")
		return
	}
	o := outcome.Fail("the output cannot be stored: it is over the limit")
	if len(body) <= limit {
		var record outcome.Record
		if err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &record); err == nil {
			o, err = record.Outcome()
		}
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	if err = s.jobs.Report(ctx, token, o); errors.Is(err, jobs.ErrInvalid) {
		err = s.jobs.Report(ctx, token, outcome.Fail("the output cannot be stored: "+err.Error()))
	}
	switch {
	case err == nil:
		writeJSON(w, http.StatusOK, map[string]bool{"taken": true})
	case errors.Is(err, jobs.ErrUnknownToken):
		refuse(w, http.StatusUnauthorized, err.Error())
	case errors.Is(err, jobs.ErrAssignmentOver):
		refuse(w, http.StatusConflict, err.Error())
	default:
		s.logger.ErrorContext(ctx, "a callback could not be stored", "error", err)
		refuse(w, http.StatusServiceUnavailable, "the database did not answer: send the report again")
	}
}
