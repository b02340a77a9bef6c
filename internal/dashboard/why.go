package dashboard

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/jobs"
)

// A cause is one word for why a job is where it is. Where sluice.jobs gives a
// reason, it is that reason's first word.
type cause string

const (
	unserved cause = "unserved"
	paused   cause = "paused"
	ready    cause = "ready"
	later    cause = "later"
	running  cause = "running"
	awaiting cause = "awaiting"
	retry    cause = "retry"
)

func causeOf(state jobs.State, reason string, due bool) cause {
	word, _, _ := strings.Cut(reason, ":")
	switch {
	case state == jobs.Faulted:
		return cause(word)
	case state.Final(), state == jobs.Running:
		return cause(state)
	case word != "":
		return cause(word)
	case state == jobs.Awaiting:
		return awaiting
	case due:
		return ready
	default:
		return later
	}
}

// An explanation puts a cause into words. Tone is good, busy, calm, warn or bad.
type explanation struct{ Label, Tone, Meaning, Cure string }

var explanations = map[cause]explanation{
	unserved: {"Unserved", "bad", "No live node accepts this work.",
		"Start a node with a worker for this capability and tenant, or check the capability's spelling. No attempts are spent meanwhile."},
	paused: {"Paused", "warn", "The capability is paused.", "Resume it. Nothing new starts until then."},
	"limit": {"At its limit", "warn", "It waits for room under the capability's limit.",
		"Jobs start as earlier ones make room. To go faster, raise the limit in the configuration."},
	"order_key": {"In line", "calm", "An earlier job with the same order key is unfinished.", "It goes on when that job ends or is cancelled."},
	"after":     {"After parents", "calm", "A job that must succeed first is unfinished.", "It goes on when all its parents have succeeded."},
	"interrupted": {"Interrupted", "warn", "Its node stopped during an attempt.",
		"A node that serves the same worker asks the backend whether to run it again. No retry is spent."},
	retry:    {"To be retried", "warn", "The latest attempt ended in an error.", "The same worker tries again after a delay. The job's history has the error."},
	ready:    {"Ready", "busy", "It is due, and waits for a free slot on a worker.", "If this lasts, add nodes or raise the workers' concurrency."},
	later:    {"Not yet due", "calm", "Its time has not come.", "It starts once it is due."},
	running:  {"Running", "busy", "A worker is running it now.", "If the worker's timeout passes first, the attempt expires."},
	awaiting: {"Awaiting", "busy", "An outside party has it, and has not yet reported.", "If no report comes before the worker's timeout, the attempt expires."},

	"succeeded": {"Succeeded", "good", "It ran, and succeeded.", ""},
	"cancelled": {"Cancelled", "calm", "It was cancelled.", "Replay it to start afresh."},

	"policy":             {"Policy", "bad", "A worker did not complete it, and the policy is to fault.", "Put right what the reason names, and then replay."},
	"reroutes_exhausted": {"Reroutes exhausted", "bad", "No worker that it may still try is left.", "Put right what the reason names or add a worker, and then replay."},
	"retries_exhausted":  {"Retries exhausted", "bad", "Its worker spent every retry on errors.", "Replay once the cause of the errors is gone."},
	"crash_loop":         {"Crash loop", "bad", "Node after node died while running it.", "Find out whether its input kills the process before you replay."},
	"dependency":         {"Dependency", "bad", "A job that had to succeed first did not.", "Replay the job at the root of the chain, which brings its descendants back too."},
}

// Explain also serves for a cause that only a newer schema knows.
func (c cause) Explain() explanation {
	if e, ok := explanations[c]; ok {
		return e
	}
	return explanation{Label: string(c), Tone: "warn", Meaning: "See the reason."}
}

// NeedsOperator reports whether the jobs wait until somebody acts.
func (c cause) NeedsOperator() bool { return c == unserved || c == paused }

var blockedBy = regexp.MustCompile(`^(?:after|order_key|dependency): [a-z ]*job (\d+)`)

// blocker returns the job that a reason blames, or zero.
func blocker(reason string) int64 {
	match := blockedBy.FindStringSubmatch(reason)
	if match == nil {
		return 0
	}
	id, _ := strconv.ParseInt(match[1], 10, 64)
	return id
}
