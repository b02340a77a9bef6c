package kubernetes

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/routing"
)

// handle is what is stored with an awaited job, as NAMESPACE/NAME or NAMESPACE/NAME@TIME.
type handle struct {
	// name is that of the Job and of its Secret.
	namespace, name string
	// logged is the time of the Pod's last line that is in the job's log.
	logged time.Time
}

// handleOf names an attempt's Job. The key keeps apart the jobs of two databases that share a namespace.
func (b *Backend) handleOf(task routing.Task, attempt int) handle {
	key := sha256.Sum256([]byte(task.IdempotencyKey))
	return handle{namespace: b.namespace, name: fmt.Sprintf("sluice-%d-%d-%x", task.JobID, attempt, key[:6])}
}

// current returns the handle of the task's own attempt, and whether it is the stored one. That may be an earlier attempt's, or none.
func (b *Backend) current(task routing.Task) (_ handle, stored bool) {
	own := b.handleOf(task, task.Attempt)
	if h := parseHandle(task.Handle); h.name == own.name {
		return h, true
	}
	return own, false
}

func parseHandle(text string) (h handle) {
	job, logged, _ := strings.Cut(text, "@")
	h.namespace, h.name, _ = strings.Cut(job, "/")
	h.logged, _ = time.Parse(time.RFC3339Nano, logged)
	return h
}

func (h handle) job() string { return h.namespace + "/" + h.name }

func (h handle) String() string {
	if h.logged.IsZero() {
		return h.job()
	}
	return h.job() + "@" + h.logged.UTC().Format(time.RFC3339Nano)
}
