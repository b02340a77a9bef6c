package program

import (
	"strconv"

	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Unavailable is the exit status of a program that cannot work for now: EX_TEMPFAIL in sysexits.h.
const Unavailable = 75

// kinds maps exit statuses to outcomes. 65 and 69 are EX_DATAERR and EX_UNAVAILABLE.
var kinds = map[int]outcome.Kind{0: outcome.KindSuccess, 65: outcome.KindFailed, 69: outcome.KindDeclined}

// Concludes returns the outcome that an exit status stands for. Any other status is an error.
func Concludes(status int) (outcome.Kind, bool) {
	kind, ok := kinds[status]
	return kind, ok
}

// longestCheckpoint is within what Windows allows a variable, and Linux too.
const longestCheckpoint = 32000

// Variables returns the environment that tells a program of its attempt.
func Variables(task routing.Task) map[string]string {
	variables := map[string]string{
		"SLUICE_JOB_ID":          strconv.FormatInt(task.JobID, 10),
		"SLUICE_ATTEMPT":         strconv.Itoa(task.Attempt),
		"SLUICE_CAPABILITY":      task.Capability,
		"SLUICE_TENANT":          task.Tenant,
		"SLUICE_IDEMPOTENCY_KEY": task.IdempotencyKey,
		"SLUICE_JOB_KEY":         task.JobKey,
		"SLUICE_RUN_AT":          workertext.Time(task.RunAt),
	}
	if task.AttemptToken != "" {
		variables["SLUICE_ATTEMPT_TOKEN"] = task.AttemptToken
	}
	if task.AttemptURL != "" {
		variables["SLUICE_ATTEMPT_URL"] = task.AttemptURL
	}
	if task.Checkpoint != nil {
		variables["SLUICE_CHECKPOINT"] = workertext.Checkpoint(task.Checkpoint, longestCheckpoint)
	}
	if task.Schedule != "" {
		variables["SLUICE_SCHEDULE"] = task.Schedule
	}
	if task.TraceParent != "" {
		variables["TRACEPARENT"] = task.TraceParent
		if task.TraceState != "" {
			variables["TRACESTATE"] = task.TraceState
		}
	}
	return variables
}
