package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/backend/internal/program"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Poll implements [routing.Watcher]: it takes the Pod's new lines, and concludes if the Pod has ended or cannot start.
func (b *Backend) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	h := parseHandle(task.Handle)
	p, err := b.api.pod(ctx, h)
	if err != nil {
		return nil, fmt.Errorf("reading the Pod of the Job %s: %w", h.job(), err)
	} else if p == nil {
		return b.withoutPod(ctx, h)
	}
	h.logged = b.copyLog(ctx, h, p)
	if p.main().State.Terminated != nil || p.Status.Phase == "Failed" {
		return b.ended(ctx, h, p, task)
	}
	for _, c := range p.containers() {
		waiting := c.State.Waiting
		if waiting == nil {
			continue
		}
		if waiting.Reason == "CreateContainerConfigError" && strings.Contains(waiting.Message, `secret "`+h.name+`"`) {
			return b.supplySecret(ctx, h, task)
		}
		// Work that has begun is not thrown away for a sidecar that may yet start.
		if err := cannotStart(c); err != nil && (p.main().State.Running == nil || outcome.FromError(err) != nil) {
			return b.giveUp(ctx, h, err)
		}
	}
	if why := p.Status.Conditions.find("PodScheduled", "False"); why != nil && time.Now().After(task.Deadline) {
		warn(ctx, "the Pod found no machine in time: "+why.String())
	}
	return b.pending(h), nil
}

// ended reads the end of a Pod, or of its main container. A sidecar may still be running.
func (b *Backend) ended(ctx context.Context, h handle, p *pod, task routing.Task) (routing.Reply, error) {
	main := p.main()
	exit, name := main.State.Terminated, h.namespace+"/"+p.Metadata.Name
	eviction := p.Status.Conditions.find(disrupted, "True")
	if p.Status.Reason == "Evicted" {
		eviction = &p.Status.cause
	}
	switch {
	case exit != nil && exit.ExitCode == 0:
		return succeeded(exit.Message, p.messageRoom())
	case eviction != nil:
		return conclude(fmt.Errorf("the Pod %s was evicted: %s", name, eviction))
	case p.Status.Reason == "DeadlineExceeded":
		return routing.Done{Outcome: outcome.Expired{Reason: "the Pod " + name + " passed its activeDeadlineSeconds"}}, nil
	case exit == nil:
		return conclude(fmt.Errorf("the Pod %s failed before its container ended: %s", name, p.Status.cause))
	case exit.Reason == "OOMKilled":
		return conclude(outcome.FailWith(fmt.Errorf(
			"the container %s of the Pod %s ran out of memory (OOMKilled): raise its resources.limits.memory in the template", main.Name, name)))
	}

	words := cmp.Or(exit.Message, b.lastWords(ctx, h, p), "nothing in its log")
	words = workertext.End(workertext.Redact(words, task.AttemptToken), longestReason)
	if kind, concluded := program.Concludes(exit.ExitCode); concluded {
		o, err := outcome.Record{Kind: kind, Reason: words}.Outcome()
		return routing.Done{Outcome: o}, err
	}
	err := fmt.Errorf("the container %s of the Pod %s: exit status %d: %s", main.Name, name, exit.ExitCode, words)
	if exit.ExitCode == program.Unavailable {
		err = outcome.Unavailable(err)
	}
	return conclude(err)
}

// succeeded reads a termination message as a script's stdout is read.
func succeeded(message string, room int) (routing.Reply, error) {
	if len(message) >= room {
		return routing.Done{Outcome: outcome.Fail(fmt.Sprintf(
			"the output was cut off, since a termination message holds under %d bytes: post it to $SLUICE_ATTEMPT_URL/result", room))}, nil
	}
	o, err := workertext.Outcome(outcome.Record{Kind: outcome.KindSuccess}, []byte(message))
	return routing.Done{Outcome: o}, err
}

// noSuchImage matches what registries say of an image that they do not have, or will not give.
var noSuchImage = regexp.MustCompile(`(?i)not ?found|manifest unknown|does not exist|denied|unauthorized|forbidden|no match for platform`)

// cannotStart returns why a waiting container is not worth waiting for, or nil.
func cannotStart(c container) error {
	why := c.State.Waiting
	noImage := fmt.Errorf("the image %q cannot be pulled: %s", c.Image, why)
	switch why.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return outcome.FailWith(noImage)
	case "ErrImagePull", "ImagePullBackOff":
		if noSuchImage.MatchString(why.Message) {
			return outcome.FailWith(noImage)
		}
		return outcome.Unavailable(noImage)
	case "CreateContainerConfigError":
		return outcome.Unavailable(fmt.Errorf("the container %s cannot start: %s", c.Name, why))
	}
	return nil
}

// withoutPod looks at a Job whose Pod has gone, or is yet to come.
func (b *Backend) withoutPod(ctx context.Context, h handle) (routing.Reply, error) {
	j, err := b.api.job(ctx, h)
	if refusedWith(err, http.StatusNotFound) {
		return conclude(fmt.Errorf("the Job %s was deleted before it gave a result", h.job()))
	} else if err != nil {
		return nil, fmt.Errorf("reading the Job %s: %w", h.job(), err)
	}
	switch failed := j.Status.Conditions.find("Failed", "True"); {
	case j.Status.Conditions.find("Complete", "True") != nil:
		return routing.Done{Outcome: outcome.Success{}}, nil
	case failed == nil:
	case failed.Reason == "DeadlineExceeded":
		return routing.Done{Outcome: outcome.Expired{Reason: "the Job " + h.job() + " passed its activeDeadlineSeconds"}}, nil
	case strings.Contains(failed.Message, disrupted):
		return conclude(fmt.Errorf("the Pod of the Job %s was evicted", h.job()))
	default:
		return conclude(fmt.Errorf("the Pod of the Job %s was deleted before it gave a result", h.job()))
	}

	why, err := b.api.whyNoPod(ctx, h, j)
	if err != nil {
		return nil, fmt.Errorf("reading the events of the Job %s: %w", h.job(), err)
	}
	switch refused := errors.New("the cluster refused the Pod: " + why); {
	case why == "", j.Status.Active > 0:
		return b.pending(h), nil
	case quotaIsFull(why):
		return b.giveUp(ctx, h, noRoom(refused))
	case strings.Contains(why, "is forbidden"), strings.Contains(why, "is invalid"), strings.Contains(why, "denied the request"):
		return b.giveUp(ctx, h, outcome.FailWith(refused))
	default:
		return b.giveUp(ctx, h, outcome.Unavailable(refused))
	}
}

// supplySecret makes the Secret that a Pod is waiting for.
func (b *Backend) supplySecret(ctx context.Context, h handle, task routing.Task) (routing.Reply, error) {
	j, err := b.api.job(ctx, h)
	if err == nil {
		err = b.api.createSecret(ctx, h, secretOf(j, task))
	}
	if err != nil {
		return nil, fmt.Errorf("creating the Secret %s: %w", h.job(), err)
	}
	return b.pending(h), nil
}

// giveUp ends an attempt whose Pod has not started, once it no longer can.
func (b *Backend) giveUp(ctx context.Context, h handle, why error) (routing.Reply, error) {
	if err := b.api.deleteJob(ctx, h); err != nil {
		return nil, err
	}
	return conclude(why)
}

// conclude ends the attempt in err, or in the outcome that it stands for.
func conclude(err error) (routing.Reply, error) {
	if o := outcome.FromError(err); o != nil {
		return routing.Done{Outcome: o}, nil
	}
	return nil, &routing.WorkError{Err: err}
}
