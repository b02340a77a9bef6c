package githubactions

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/sluice/sluice/outcome"
)

const (
	maxReply     = 4 << 20
	maxRedirects = 5
	// maxETags bounds a map that keeps the runs whose end another node saw.
	maxETags = 10_000
)

var errNoRunID = errors.New("the server took the dispatch but gave no run id, so the run may have started and cannot be watched: " +
	"check api_url, and use a GitHub version that supports return_run_details")

// api makes the three calls that the backend needs, and none while a rate limit lasts.
type api struct {
	client             *github.Client
	transport          *http.Transport
	owner, repo, token string

	mu         sync.Mutex
	quietUntil time.Time
	// etags holds the last seen version of each unfinished run. GitHub does not
	// count a 304 against the primary rate limit.
	etags map[int64]string
}

func newAPI(config Config) (*api, error) {
	a := &api{
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute},
		token:     config.Token,
		etags:     map[int64]string{},
	}
	a.owner, a.repo, _ = strings.Cut(config.Repo, "/")
	var err error
	a.client, err = github.NewClient(
		github.WithHTTPClient(&http.Client{Transport: bounded{a.transport}, CheckRedirect: followRename}),
		github.WithURLs(&config.APIURL, &config.APIURL),
		github.WithAuthToken(config.Token),
		github.WithUserAgent("sluice"),
		// The library's check misses secondary limits that name no time.
		github.WithDisableRateLimitCheck(),
	)
	return a, err
}

// dispatch starts a run and returns its id.
func (a *api) dispatch(ctx context.Context, workflow, ref string, inputs map[string]string) (int64, error) {
	request := github.CreateWorkflowDispatchEventRequest{Ref: ref, Inputs: map[string]any{}, ReturnRunDetails: new(true)}
	for name, value := range inputs {
		request.Inputs[name] = value
	}
	var run *github.WorkflowDispatchRunDetails
	status, err := a.do(func() (response *github.Response, err error) {
		run, response, err = a.client.Actions.CreateWorkflowDispatchEventByFileName(ctx, a.owner, a.repo, url.PathEscape(workflow), request)
		return response, err
	})
	// After any 2xx the run may exist, and a retry would start another.
	if status/100 == 2 && run.GetWorkflowRunID() == 0 {
		return 0, errNoRunID
	}
	return run.GetWorkflowRunID(), err
}

// finished returns the run if it has a conclusion, and otherwise nil.
func (a *api) finished(ctx context.Context, id int64) (*github.WorkflowRun, error) {
	path := fmt.Sprintf("repos/%s/%s/actions/runs/%d?exclude_pull_requests=true", a.owner, a.repo, id)
	request, err := a.client.NewRequest(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	if etag := a.etags[id]; etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	a.mu.Unlock()

	var run *github.WorkflowRun
	var response *github.Response
	status, err := a.do(func() (_ *github.Response, err error) {
		response, err = a.client.Do(request, &run)
		return response, err
	})
	switch {
	case status == http.StatusNotModified:
		return nil, nil
	case err != nil:
		return nil, err
	case run.GetID() != id:
		return nil, errors.New("the reply does not describe that run: check api_url")
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if run.GetStatus() == "completed" && run.GetConclusion() != "" {
		delete(a.etags, id)
		return run, nil
	}
	if len(a.etags) >= maxETags {
		clear(a.etags)
	}
	a.etags[id] = response.Header.Get("ETag")
	return nil, nil
}

// cancel stops a run. GitHub answers 409 for one that has ended.
func (a *api) cancel(ctx context.Context, id int64) error {
	status, err := a.do(func() (*github.Response, error) {
		return a.client.Actions.CancelWorkflowRunByID(ctx, a.owner, a.repo, id)
	})
	if status == http.StatusAccepted || status == http.StatusConflict {
		return nil
	}
	return err
}

// do makes one call. It returns the reply's status, or zero if there was none.
func (a *api) do(call func() (*github.Response, error)) (int, error) {
	if wait := a.quiet(0); wait > 0 {
		return 0, rateLimited(wait)
	}
	response, err := call()
	if response == nil || response.Response == nil {
		return 0, err
	}
	status, message := response.StatusCode, ""
	if status >= http.StatusMultipleChoices {
		message = strings.ReplaceAll(explanation(err), a.token, "[token]")
	}
	wait, limited := rateLimit(response.Response, message)
	a.quiet(wait)
	switch {
	case limited:
		return status, rateLimited(wait)
	case status >= http.StatusMultipleChoices:
		return status, outcome.RetryAfter(&refusal{status, message}, retryAfter(response.Header))
	}
	return status, err
}

// quiet makes the silence last at least d from now, and returns what is left of it.
func (a *api) quiet(d time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if until := time.Now().Add(d); until.After(a.quietUntil) {
		a.quietUntil = until
	}
	return time.Until(a.quietUntil)
}

// followRename follows the redirects of a renamed repository, but none that
// leaves the server or would turn a dispatch into a GET.
func followRename(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// bounded cuts off replies that are far larger than any of GitHub's.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}
