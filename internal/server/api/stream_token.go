package api

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
)

var errUnknownJobToken = huma.Error401Unauthorized("the token has expired, or is not one for this job: get another from POST /v1/jobs/{id}/token. " +
	"Only such a token may be in the query")

type tokenTerms struct {
	ExpiresIn *span `json:"expires_in,omitempty" doc:"From 1s to 24h. Default: 1h."`
}

type tokenRequest struct {
	ID   int64 `path:"id" doc:"The job's."`
	Body *tokenTerms
}

func (in *tokenRequest) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (s *Server) jobToken(ctx context.Context, in *tokenRequest) (jobs.StreamToken, error) {
	var lifetime time.Duration
	if in.Body != nil && in.Body.ExpiresIn != nil {
		if lifetime = time.Duration(*in.Body.ExpiresIn); lifetime == 0 {
			return jobs.StreamToken{}, invalid(errors.New("expires_in is 0: use from 1 second to 24 hours"))
		}
	}
	return s.read.jobs.Token(ctx, in.ID, lifetime)
}

var (
	streamPath    = regexp.MustCompile(`^/v1/jobs/[^/]+/stream$`)
	jobTokenShape = regexp.MustCompile(`^job\.[0-9]{1,19}\.[0-9]{1,18}\.[0-9a-f]{64}$`)
)

// jobTokenOf returns what a request for a stream offers as its job's token, or "". Such a request is admitted by that alone.
func jobTokenOf(r *http.Request) string {
	if !streamPath.MatchString(r.URL.Path) {
		return ""
	}
	if token := bearer(r.Header.Get("Authorization")); jobTokenShape.MatchString(token) {
		return token
	}
	return r.URL.Query().Get("token")
}

// admitToStream leaves a job's token to [Server.viewer]. Other sites' pages may read only what such a token gets, and never what a cookie does.
func (s *Server) admitToStream(w http.ResponseWriter, r *http.Request, scope auth.Scope) (auth.Caller, bool) {
	w.Header().Set("Cache-Control", "no-store, no-transform")
	if jobTokenOf(r) == "" {
		return s.admitConfined(w, r, scope)
	}
	w.Header().Set("Access-Control-Allow-Origin", "*")
	return auth.Caller{}, true
}

// allowOtherSites answers a browser that asks whether a page may send a stream's headers.
func allowOtherSites(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Cache-Control, Last-Event-ID")
	w.Header().Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
}

// viewer returns whose share a stream counts against, and when it must end, if ever.
// A tenant's job tokens are one caller, so that making more of them takes no room from another tenant.
func (s *Server) viewer(ctx context.Context, in *streamQuery) (caller auth.Caller, expiry time.Time, err error) {
	if in.Token == "" {
		return auth.CallerOf(ctx), expiry, tenantsOf(ctx).reach(ctx, s, in.ID)
	}
	if !jobTokenShape.MatchString(in.Token) {
		return caller, expiry, errUnknownJobToken
	}
	var (
		tenant string
		left   float64
	)
	err = connect.To(s.read.pool).QueryRow(ctx, `select tenant, seconds_left from sluice.check_job_token($1, $2)`, in.ID, in.Token).Scan(&tenant, &left)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errUnknownJobToken
	}
	return auth.Caller{Name: "the job tokens of " + tenant}, time.Now().Add(time.Duration(left * float64(time.Second))), err
}
