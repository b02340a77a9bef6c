package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/outcome"
)

const (
	maxReply   = 8 << 20
	replyLimit = 30 * time.Second
	// roomAgain is how long a job waits when the quota is full, or the API server asks for fewer requests.
	roomAgain = 10 * time.Second
)

// api makes the calls that the backend needs.
type api struct {
	credentials
	transport *http.Transport
}

func newAPI(c credentials) *api {
	return &api{c, &http.Transport{
		Proxy: c.proxy, TLSClientConfig: c.tls, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: time.Minute,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}
}

func (h handle) jobs() string { return "/apis/batch/v1/namespaces/" + h.namespace + "/jobs" }

func (h handle) core(resource string) string {
	return "/api/v1/namespaces/" + h.namespace + "/" + resource
}

// createJob returns the Job that it made, or the one that has its name.
func (a *api) createJob(ctx context.Context, h handle, manifest object) (*job, error) {
	var j job
	err := a.call(ctx, http.MethodPost, h.jobs()+"?fieldValidation=Strict", manifest, &j)
	if exists(err) {
		return a.job(ctx, h)
	}
	return &j, err
}

func (a *api) createSecret(ctx context.Context, h handle, manifest object) error {
	if err := a.call(ctx, http.MethodPost, h.core("secrets"), manifest, nil); !exists(err) {
		return err
	}
	return nil
}

func (a *api) job(ctx context.Context, h handle) (*job, error) {
	var j job
	return &j, a.call(ctx, http.MethodGet, h.jobs()+"/"+h.name, nil, &j)
}

// deleteJob names a policy, since the default for a Job leaves its Pod running.
func (a *api) deleteJob(ctx context.Context, h handle) error {
	err := a.call(ctx, http.MethodDelete, h.jobs()+"/"+h.name+"?propagationPolicy=Background", nil, nil)
	if err != nil && !refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("deleting the Job %s: %w", h.job(), err)
	}
	return nil
}

// pod returns the Job's Pod, or nil.
func (a *api) pod(ctx context.Context, h handle) (*pod, error) {
	var list struct{ Items []*pod }
	query := url.Values{"labelSelector": {"batch.kubernetes.io/job-name=" + h.name}}
	if err := a.call(ctx, http.MethodGet, h.core("pods?"+query.Encode()), nil, &list); err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return list.Items[0], nil
}

// whyNoPod returns what the Job's controller was told when it tried to create the Pod, or "".
func (a *api) whyNoPod(ctx context.Context, h handle, j *job) (string, error) {
	var list struct{ Items []cause }
	query := url.Values{"fieldSelector": {"reason=FailedCreate,involvedObject.uid=" + j.Metadata.UID}}
	if err := a.call(ctx, http.MethodGet, h.core("events?"+query.Encode()), nil, &list); err != nil || len(list.Items) == 0 {
		return "", err
	}
	return list.Items[len(list.Items)-1].Message, nil
}

// call sends a request, and decodes the reply into out if that is not nil.
func (a *api) call(ctx context.Context, method, path string, manifest object, out any) error {
	body, err := a.open(ctx, method, path, manifest)
	if err != nil {
		return err
	}
	defer body.Close()
	if out == nil {
		return nil
	}
	if err := json.NewDecoder(io.LimitReader(body, maxReply)).Decode(out); err != nil {
		return outcome.Unavailable(fmt.Errorf("reading the API server's reply: %w", err))
	}
	return nil
}

// open sends a request, and returns the body of a reply that is no refusal. It follows no redirect.
func (a *api) open(ctx context.Context, method, path string, manifest object) (io.ReadCloser, error) {
	var body bytes.Buffer
	if manifest != nil {
		if err := json.NewEncoder(&body).Encode(manifest); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(a.server, "/")+path, &body)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"sluice"}}
	token, err := a.bearer()
	if err != nil {
		return nil, outcome.Unavailable(err)
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return nil, outcome.Unavailable(fmt.Errorf("no reply from the API server: %w", err))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	refused := &refusal{}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(refused) // A proxy's page says no more than its status.
	refused.Code, refused.Message = response.StatusCode, workertext.Start(workertext.Redact(refused.Message, token), longestReason)
	return nil, refused.classed()
}

// refusal is the Status that the API server answers with.
type refusal struct {
	Code            int
	Reason, Message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the API server answered %d: %s", r.Code, cmp.Or(r.Message, http.StatusText(r.Code)))
}

func (r *refusal) classed() error {
	switch {
	case r.Code == http.StatusTooManyRequests, r.Code == http.StatusForbidden && quotaIsFull(r.Message):
		return noRoom(r)
	case r.Code == http.StatusUnauthorized, r.Code == http.StatusForbidden:
		return outcome.Unauthorized(r)
	case r.Code == http.StatusConflict, r.Code >= http.StatusInternalServerError:
		return outcome.Unavailable(r)
	}
	return r
}

func quotaIsFull(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "status unknown for quota")
}

// noRoom has the job wait, and spend no retry.
func noRoom(err error) error {
	return outcome.RetryAfter(outcome.Unavailable(noRoomError{err}), roomAgain)
}

type noRoomError struct{ error }

func (e noRoomError) Unwrap() error { return e.error }

// Unsent keeps the node from taking the miss for the job's own, when other jobs find room meanwhile.
func (noRoomError) Unsent() {}

func refusedWith(err error, codes ...int) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(codes, refused.Code)
}

// denied reports whether a request is known to have had no effect.
func denied(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.Code < http.StatusInternalServerError
}

func exists(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.Reason == "AlreadyExists"
}
