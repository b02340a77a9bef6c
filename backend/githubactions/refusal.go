package githubactions

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/sluice/sluice/outcome"
)

// refusal is a reply outside 2xx that is not a rate limit.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("GitHub answered %d %s", r.status, http.StatusText(r.status))
	if r.message != "" && r.message != http.StatusText(r.status) {
		text += fmt.Sprintf(": %.500s", r.message)
	}
	switch {
	case r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		text += ": check that token is current and has write access to the repository's Actions"
	case r.status == http.StatusNotFound, r.status < http.StatusBadRequest:
		text += ": check repo, workflow and api_url, and that token can see the repository"
	}
	return text
}

// final reports whether the same request would be refused again.
func (r *refusal) final() bool {
	return r.status < http.StatusInternalServerError && r.status != http.StatusRequestTimeout && r.status != http.StatusTooEarly
}

// explanation returns what GitHub said in the body of a refusal.
func explanation(err error) string {
	if secondary, ok := errors.AsType[*github.AbuseRateLimitError](err); ok {
		return "secondary rate limit: " + secondary.Message
	}
	if response, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return response.Message
	}
	return ""
}

// rateLimit says how long a reply asks for silence, and whether it refused its
// own request for that reason. The request that uses up the quota still succeeds.
func rateLimit(response *http.Response, message string) (wait time.Duration, refused bool) {
	header := response.Header
	spent := header.Get("X-RateLimit-Remaining") == "0"
	if reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64); err == nil && spent {
		// The reset is a time on GitHub's clock, which this machine's may not match.
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		wait = min(max(time.Unix(reset, 0).Sub(now), time.Second), longestWait)
	}
	refused = response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusForbidden &&
		(spent || header.Get("Retry-After") != "" || strings.Contains(strings.ToLower(message), "rate limit"))
	if !refused {
		return wait, false
	}
	if wait = max(wait, retryAfter(header)); wait == 0 {
		wait = time.Minute // GitHub's advice for a limit that names no time.
	}
	return wait, true
}

// longestWait is the window of the primary limit. A reply that asks for more is wrong.
const longestWait = time.Hour

func retryAfter(header http.Header) time.Duration {
	seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32)
	if err != nil {
		return 0
	}
	return min(time.Duration(max(seconds, 1))*time.Second, longestWait)
}

func rateLimited(wait time.Duration) error {
	return outcome.RetryAfter(fmt.Errorf("GitHub's rate limit for this token lasts another %s", wait.Round(time.Second)), wait)
}
