// Package kubernetes is the backend that runs each attempt as a Kubernetes Job.
//
// The Job is made from a template and named after its attempt, so a node that takes
// over finds the same one. Its containers get a script's variables, from a Secret
// that the Job owns. They read the input and may give the outcome with the attempt's
// token; otherwise the first container's exit status decides, as a script's does,
// and its termination message is the output.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Config is a worker's `kubernetes` section in config.yaml.
type Config struct {
	// Template is the path of a Job's manifest. It is read once.
	Template string `yaml:"template"`
	// Namespace is where Jobs run. Default: the template's, or else that of the credentials.
	Namespace string `yaml:"namespace"`
	// Kubeconfig is the path of a kubeconfig. Default: $KUBECONFIG, or else the
	// service account of the node's Pod, or else ~/.kube/config.
	Kubeconfig string `yaml:"kubeconfig"`
	// Context names a context of the kubeconfig. Default: its current one.
	Context string `yaml:"context"`
	// PollInterval is the time between looks at a Job. Default: 5s.
	PollInterval time.Duration `yaml:"poll_interval"`
}

// Backend runs the Jobs of one template. It is a [routing.Backend], a
// [routing.Awaiter], a [routing.Watcher], a [routing.Finder], a [routing.Releaser] and a [routing.Checker].
type Backend struct {
	routing.External
	api          *api
	template     template
	namespace    string
	pollInterval time.Duration
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// New reads the template and the credentials, and returns a backend. It does not contact the cluster.
func New(external routing.External, config Config) (*Backend, error) {
	if config.PollInterval < 0 {
		return nil, fmt.Errorf("poll_interval is %s: use a positive duration", config.PollInterval)
	}
	template, err := readTemplate(config.Template)
	if err != nil {
		return nil, fmt.Errorf("template: %w", err)
	}
	found, err := findCredentials(config)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(config.Namespace, template.namespace, found.namespace, "default")
	if !namespacePattern.MatchString(namespace) {
		return nil, fmt.Errorf("namespace is %.80q: use at most 63 lower-case letters, digits and hyphens", namespace)
	}
	return &Backend{
		External: external, api: newAPI(found), template: template, namespace: namespace,
		pollInterval: cmp.Or(config.PollInterval, 5*time.Second),
	}, nil
}

// Awaits implements [routing.Awaiter].
func (*Backend) Awaits() bool { return true }

// CheckWorker implements [routing.Checker].
func (*Backend) CheckWorker(w routing.Worker) error {
	if w.MapInput != "" {
		return errors.New("map_input does not reach a Pod, which fetches the input as it is stored: remove it")
	}
	return nil
}

// Execute creates the attempt's Job, unless it exists, and answers [routing.Pending].
func (b *Backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if task.AttemptURL == "" && !slices.Contains([]string{"", "null", "{}"}, string(task.Input)) {
		return nil, errors.New("a Pod fetches its input, and this node has no address for that: set http.public_url")
	}
	// Hanging up would only lose track of the Job. The node abandons one that is reported too late.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyLimit)
	defer cancel()
	h := b.handleOf(task, task.Attempt)
	err := b.start(ctx, h, task)
	if err == nil {
		return b.pending(h), nil
	}
	err = fmt.Errorf("creating the Job %s: %w", h.job(), err)
	if refusedWith(err, http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity) {
		return routing.Done{Outcome: outcome.Fail(err.Error())}, nil
	}
	return nil, err
}

// start leaves no Job behind an error, if it can help it. No container starts without the Secret, so one that is left does no work.
func (b *Backend) start(ctx context.Context, h handle, task routing.Task) error {
	if task.Handle != "" {
		if err := b.api.deleteJob(ctx, parseHandle(task.Handle)); err != nil {
			return err
		}
	}
	if task.Repeated {
		if err := b.api.deleteJob(ctx, b.handleOf(task, task.Attempt-1)); err != nil {
			return err
		}
	}
	j, err := b.api.createJob(ctx, h, b.template.job(h, task))
	if err != nil {
		if !denied(err) {
			b.withdraw(ctx, h) // It may have been made, and its Pod would wait for ever.
		}
		return err
	}
	if err := b.api.createSecret(ctx, h, secretOf(j, task)); denied(err) {
		b.withdraw(ctx, h)
		return err
	}
	// After any other error the Pod may have its Secret. If it has not, a poll makes it.
	return nil
}

// withdraw tries to delete a Job that has no Secret, even after ctx has ended. Or else the next attempt does.
func (b *Backend) withdraw(ctx context.Context, h handle) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = b.api.deleteJob(ctx, h)
}

// Recover goes on watching the attempt's Job, and creates it if the node stopped before it had.
func (b *Backend) Recover(ctx context.Context, event routing.Interruption) (routing.Verdict, error) {
	h, stored := b.current(event.Task)
	if stored {
		return b.pending(h), nil
	}
	// Creating it again would not do: a quota that the Job or its Secret fills is checked before their name is.
	j, err := b.api.job(ctx, h)
	if refusedWith(err, http.StatusNotFound) {
		return b.Execute(ctx, routing.None{}, event.Task)
	} else if err != nil {
		return nil, fmt.Errorf("reading the Job %s: %w", h.job(), err)
	}
	_ = b.api.createSecret(ctx, h, secretOf(j, event.Task)) // If the Pod still lacks it, a poll makes it.
	return b.pending(h), nil
}

// Find implements [routing.Finder]: a Job is named after its attempt.
func (b *Backend) Find(_ context.Context, task routing.Task) (string, error) {
	h, _ := b.current(task)
	return h.String(), nil
}

// Abandon implements [routing.Watcher]: it takes the log so far, and deletes the Job with its Pod and its Secret.
func (b *Backend) Abandon(ctx context.Context, task routing.Task) error {
	if task.Handle == "" {
		return nil
	}
	h := parseHandle(task.Handle)
	if joblog.From(ctx) != nil {
		p, _ := b.api.pod(ctx, h)
		b.copyLog(ctx, h, p)
	}
	return b.api.deleteJob(ctx, h)
}

// exitGrace is how long a container that has reported its result has to exit by itself.
const exitGrace = 10 * time.Second

// Release implements [routing.Releaser]: it takes the rest of the log, and deletes the Job.
func (b *Backend) Release(ctx context.Context, task routing.Task) error {
	h, _ := b.current(task)
	p, _ := b.api.pod(ctx, h)
	for end := time.Now().Add(exitGrace); p != nil && p.main().State.Running != nil && time.Now().Before(end); p, _ = b.api.pod(ctx, h) {
		select {
		case <-time.After(min(b.pollInterval, time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	b.copyLog(ctx, h, p)
	return b.api.deleteJob(ctx, h)
}

// Close drops the connections. Jobs that are being awaited go on.
func (b *Backend) Close() error {
	b.api.transport.CloseIdleConnections()
	return nil
}

func (b *Backend) pending(h handle) routing.Pending {
	return routing.Pending{Handle: h.String(), PollAfter: b.pollInterval}
}
