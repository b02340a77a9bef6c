package camel

import (
	"io"
	"net/http"
	"regexp"
	"strings"
)

// conventions translates between Camel's use of HTTP and Sluice's.
type conventions struct{ next http.RoundTripper }

func withConventions(next http.RoundTripper) http.RoundTripper { return conventions{next} }

func (c conventions) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("breadcrumbId", request.Header.Get("Idempotency-Key"))
	response, err := c.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusInternalServerError && response.Header.Get("Sluice-Outcome") == "" {
		account := exception(response)
		_ = response.Body.Close()
		response.Body = io.NopCloser(strings.NewReader(account))
	}
	// The same type as the request's is an echo, and says nothing of the body.
	if response.Header.Get("Content-Type") == request.Header.Get("Content-Type") {
		response.Header.Del("Content-Type")
	}
	return response, nil
}

const longestTrace = 256 << 10

// stackFrames matches the lines of a Java stack trace that name no exception.
var stackFrames = regexp.MustCompile(`(?m)^\t+(at |\.\.\. \d+ ).*\n?`)

// exception says what a route threw, from any of the three ways in which a consumer reports it.
func exception(response *http.Response) string {
	if strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-java-serialized-object") {
		return "the route threw an exception and sent it as a Java object: set transferException=false on its consumer to see it"
	}
	trace, _ := io.ReadAll(io.LimitReader(response.Body, longestTrace))
	if len(trace) == 0 {
		return "the route threw an exception: see Camel's log, or set muteException=false on its consumer"
	}
	return string(stackFrames.ReplaceAll(trace, nil))
}
