// Package pullworker is a pull worker for tests and benchmarks. It knows only what the manual says.
package pullworker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// Claim is the body of a claim.
type Claim struct {
	Worker       string          `json:"worker"`
	Capabilities []string        `json:"capabilities"`
	Max          int             `json:"max,omitempty"`
	Wait         float64         `json:"wait"`
	Heartbeat    float64         `json:"heartbeat"`
	Timeout      string          `json:"timeout,omitempty"`
	Priority     int             `json:"priority,omitempty"`
	Retry        json.RawMessage `json:"retry,omitempty"`
	Limit        json.RawMessage `json:"limit,omitempty"`
}

// Attempt is one of those that a claim is answered with.
type Attempt struct {
	Token          string          `json:"token"`
	JobID          int64           `json:"job_id"`
	Capability     string          `json:"capability"`
	Tenant         string          `json:"tenant"`
	Input          json.RawMessage `json:"input"`
	Attempt        int             `json:"attempt"`
	IdempotencyKey string          `json:"idempotency_key"`
	JobKey         string          `json:"job_key"`
	TraceParent    string          `json:"traceparent"`
	TraceState     string          `json:"tracestate"`
}

// Result is how an attempt ended.
type Result struct {
	Token   string          `json:"token,omitempty"`
	Outcome string          `json:"outcome"`
	Output  json.RawMessage `json:"output,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

// Worker is one instance.
type Worker struct {
	Client *http.Client
	URL    string
	// Token is the bearer of its claims.
	Token string
	// Claim's Max is how many attempts the instance runs at once.
	Claim Claim
	// Work is one attempt, whose context ends when it is over.
	Work func(context.Context, Attempt) Result
	// Taken, if set, is told of each result that was answered with 200.
	Taken func(Attempt, Result)
	// Together sends the results of a claim's attempts in one request, once all have one. It suits only quick work.
	Together bool
}

// Run works until ctx ends, and then hands back its attempts. It returns an error only if a claim is refused for good.
func (w Worker) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	used := make(chan struct{}, max(w.Claim.Max, 1))
	for {
		select {
		case used <- struct{}{}:
			<-used
		case <-ctx.Done():
			return nil
		}
		claim := w.Claim
		claim.Max = cap(used) - len(used)
		var answer struct{ Attempts []Attempt }
		if status := w.post(ctx, "/v1/claims", w.Token, claim, &answer); ctx.Err() == nil && status != http.StatusOK {
			return fmt.Errorf("the claim was refused with %d", status)
		}
		if w.Together {
			w.workTogether(ctx, answer.Attempts)
			continue
		}
		for _, a := range answer.Attempts {
			used <- struct{}{}
			running.Go(func() {
				defer func() { <-used }()
				w.work(ctx, a)
			})
		}
	}
}

func (w Worker) work(ctx context.Context, a Attempt) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	every := time.Duration(w.Claim.Heartbeat * float64(time.Second) / 4)
	beating := time.AfterFunc(every, func() {
		for tick := time.Tick(every); w.post(working, "/v1/attempt/heartbeat", a.Token, struct{}{}, nil) == http.StatusOK; {
			<-tick
		}
		stop()
	})
	defer beating.Stop()

	result := w.Work(working, a)
	if ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		w.post(last, "/v1/attempt/hand-back", a.Token, struct{}{}, nil)
	} else if w.post(ctx, "/v1/attempt/result", a.Token, result, nil) == http.StatusOK && w.Taken != nil {
		w.Taken(a, result)
	}
}

func (w Worker) workTogether(ctx context.Context, attempts []Attempt) {
	var batch struct {
		Results []Result `json:"results"`
	}
	for _, a := range attempts {
		result := w.Work(ctx, a)
		result.Token = a.Token
		batch.Results = append(batch.Results, result)
	}
	if len(attempts) > 0 {
		w.post(ctx, "/v1/results", w.Token, batch, nil)
	}
}

// post sends a request until some node answers it, and returns the status, or 0 if ctx ends first.
func (w Worker) post(ctx context.Context, path, bearer string, body, answer any) int {
	for {
		if status, err := w.try(ctx, path, bearer, body, answer); err == nil {
			return status
		}
		select {
		case <-ctx.Done():
			return 0
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (w Worker) try(ctx context.Context, path, bearer string, body, answer any) (int, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := w.Client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusInternalServerError:
		err = errors.New(response.Status)
	case err == nil && answer != nil && response.StatusCode == http.StatusOK:
		err = json.Unmarshal(text, answer)
	}
	return response.StatusCode, err
}
