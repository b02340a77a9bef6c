package githubactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/sluice/sluice/outcome"
)

const (
	maxReply     = 4 << 20
	maxRedirects = 5
	// replyLimit bounds the wait for a reply. GitHub itself gives up after ten seconds.
	replyLimit = 30 * time.Second
	// maxETags bounds a map that keeps the runs whose end another node saw.
	maxETags = 10_000
)

var (
	errNoRunID = errors.New("the server took the dispatch but gave no run id, so the run may have started and cannot be watched: " +
		"check api_url, and use a GitHub version that supports return_run_details")
	errEnded       = errors.New("the run has ended")
	errPollSkipped = errors.New("other requests come first")
)

// api makes the calls that the backend needs, each in its turn.
type api struct {
	client             *github.Client
	transport          *http.Transport
	owner, repo, token string
	pace               *pacer
	releasePace        func()

	mu sync.Mutex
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
	root, err := url.Parse(config.APIURL)
	if err != nil {
		return nil, err
	}
	a.client, err = github.NewClient(
		github.WithHTTPClient(&http.Client{Transport: bounded{a.transport}, CheckRedirect: followRename}),
		github.WithURLs(&config.APIURL, &config.APIURL),
		github.WithAuthToken(config.Token),
		github.WithUserAgent("sluice"),
		// The library's check misses secondary limits that name no time.
		github.WithDisableRateLimitCheck(),
	)
	if err != nil {
		return nil, err
	}
	a.pace, a.releasePace = pacerFor(account{strings.ToLower(root.Host), config.Token})
	return a, nil
}

func (a *api) close() {
	a.releasePace()
	a.transport.CloseIdleConnections()
}

// dispatch starts a run and returns its id. The caller has awaited its turn.
func (a *api) dispatch(ctx context.Context, workflow, ref string, inputs map[string]string) (int64, error) {
	request := github.CreateWorkflowDispatchEventRequest{Ref: ref, Inputs: map[string]any{}, ReturnRunDetails: new(true)}
	for name, value := range inputs {
		request.Inputs[name] = value
	}
	var run *github.WorkflowDispatchRunDetails
	status, err := a.send(ctx, func(ctx context.Context) (response *github.Response, err error) {
		run, response, err = a.client.Actions.CreateWorkflowDispatchEventByFileName(ctx, a.owner, a.repo, url.PathEscape(workflow), request)
		return response, err
	})
	// After any 2xx the run may exist, and a retry would start another.
	if status/100 == 2 && run.GetWorkflowRunID() == 0 {
		return 0, errNoRunID
	}
	return run.GetWorkflowRunID(), err
}

// finished returns the run if it has a conclusion. It returns nil if it has none, or if a poll gets no turn.
func (a *api) finished(ctx context.Context, id int64, r rank) (*github.WorkflowRun, error) {
	a.mu.Lock()
	etag := a.etags[id]
	a.mu.Unlock()

	var run *github.WorkflowRun
	var response *github.Response
	status, err := a.do(ctx, r, func(ctx context.Context) (*github.Response, error) {
		request, err := a.client.NewRequest(ctx, http.MethodGet, a.runPath(id)+"?exclude_pull_requests=true", nil)
		if err != nil {
			return nil, err
		}
		if etag != "" {
			request.Header.Set("If-None-Match", etag)
		}
		response, err = a.client.Do(request, &run)
		return response, err
	})
	switch {
	case status == http.StatusNotModified, errors.Is(err, errPollSkipped):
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

// cancel stops a run by one of the two actions, cancel and force-cancel. It returns errEnded for a run that has.
func (a *api) cancel(ctx context.Context, id int64, action string) error {
	status, err := a.do(ctx, rankCancel, func(ctx context.Context) (*github.Response, error) {
		request, err := a.client.NewRequest(ctx, http.MethodPost, a.runPath(id)+"/"+action, nil)
		if err != nil {
			return nil, err
		}
		return a.client.Do(request, nil)
	})
	switch status {
	case http.StatusAccepted:
		return nil
	case http.StatusConflict:
		return a.conflict(ctx, id, err)
	}
	return err
}

// conflict reads a 409 to a cancellation, which GitHub also gives for a run that has yet to be queued.
func (a *api) conflict(ctx context.Context, id int64, refused error) error {
	if run, err := a.finished(ctx, id, rankVerdict); err != nil {
		return err
	} else if run != nil {
		return errEnded
	}
	return fmt.Errorf("the run cannot be cancelled yet: %s", refused.Error())
}

// latestRuns lists a workflow's dispatched runs, newest first.
func (a *api) latestRuns(ctx context.Context, workflow string, count int) ([]*github.WorkflowRun, error) {
	options := &github.ListWorkflowRunsOptions{Event: "workflow_dispatch", ExcludePullRequests: true, ListOptions: github.ListOptions{PerPage: count}}
	var runs *github.WorkflowRuns
	_, err := a.do(ctx, rankVerdict, func(ctx context.Context) (response *github.Response, err error) {
		runs, response, err = a.client.Actions.ListWorkflowRunsByFileName(ctx, a.owner, a.repo, url.PathEscape(workflow), options)
		return response, err
	})
	return runs.GetWorkflowRuns(), err
}

// jobs lists the first page of a run's jobs.
func (a *api) jobs(ctx context.Context, run int64) ([]*github.WorkflowJob, error) {
	var jobs *github.Jobs
	_, err := a.do(ctx, rankVerdict, func(ctx context.Context) (response *github.Response, err error) {
		jobs, response, err = a.client.Actions.ListWorkflowJobs(ctx, a.owner, a.repo, run, &github.ListWorkflowJobsOptions{ListOptions: fullPage})
		return response, err
	})
	return jobs.GetJobs(), err
}

// annotations lists the first page of a check run's annotations.
func (a *api) annotations(ctx context.Context, check int64) (notes []*github.CheckRunAnnotation, err error) {
	_, err = a.do(ctx, rankVerdict, func(ctx context.Context) (response *github.Response, err error) {
		notes, response, err = a.client.Checks.ListCheckRunAnnotations(ctx, a.owner, a.repo, check, new(fullPage))
		return response, err
	})
	return notes, err
}

var fullPage = github.ListOptions{PerPage: 100}

func (a *api) runPath(id int64) string {
	return fmt.Sprintf("repos/%s/%s/actions/runs/%d", a.owner, a.repo, id)
}

// call is one request to GitHub.
type call func(context.Context) (*github.Response, error)

// do sends a request in its turn. A poll does not wait for one: it would keep a cancellation from being claimed.
func (a *api) do(ctx context.Context, r rank, request call) (int, error) {
	if r == rankPoll {
		if wait, err := a.pace.take(r); wait > 0 || err != nil {
			return 0, cmp.Or(err, errPollSkipped)
		}
	} else if err := a.pace.await(ctx, r, longestTurn); err != nil {
		return 0, err
	}
	defer a.pace.done()
	return a.send(ctx, request)
}

// send makes a request. It returns the reply's status, or zero if there was none.
func (a *api) send(ctx context.Context, request call) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, replyLimit)
	defer cancel()
	var connected atomic.Bool
	response, err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	if response == nil || response.Response == nil {
		return 0, outcome.Unavailable(&lostError{err, connected.Load()})
	}
	status, message := response.StatusCode, ""
	if status >= http.StatusMultipleChoices {
		message = strings.ReplaceAll(explanation(err), a.token, "[token]")
	}
	limits := limitsOf(response.Response, message)
	a.pace.heed(limits)
	switch {
	case limits.refused:
		return status, rateLimited(limits.wait)
	case status >= http.StatusMultipleChoices:
		return status, (&refusal{status, message}).classed(retryAfter(response.Header))
	}
	return status, err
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
