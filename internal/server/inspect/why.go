package inspect

import "github.com/sluice/sluice/jobs"

// Why is one word for why a job is where it is: its cause in sluice.jobs if
// it has one, and otherwise its state or, for a queued job, Ready or Later.
type Why string

// These are not causes.
const (
	Ready   Why = "ready"
	Later   Why = "later"
	Running Why = "running"
)

func why(state jobs.State, cause string, due bool) Why {
	switch {
	case state == jobs.Succeeded, state == jobs.Cancelled, state == jobs.Running:
		return Why(state)
	case cause != "":
		return Why(cause)
	case state == jobs.Awaiting, state == jobs.Faulted:
		return Why(state)
	case due:
		return Ready
	default:
		return Later
	}
}

// Explanation puts a Why into words. Tone is good, busy, calm, warn or bad.
type Explanation struct{ Label, Tone, Meaning, Cure string }

var explanations = map[Why]Explanation{
	"unserved": {"Unserved", "bad", "No live node accepts this work.",
		"Start a node with a worker for this capability and tenant, or check the capability's spelling. No attempts are spent meanwhile."},
	"paused": {"Paused", "warn", "The capability is paused.", "Resume it. Nothing new starts until then."},
	"limit": {"At its limit", "warn", "It waits for room under a limit.",
		"Jobs start as earlier ones make room. To go faster, raise the limit that the reason names."},
	"unavailable": {"Worker down", "bad", "Its worker is not answering.",
		"It goes on by itself once the worker is back, and spends no retry for as long as the worker's outage.wait."},
	"worker_paused": {"Worker paused", "warn", "Its worker has been taken out of service.", "Resume the worker, or start another that can take the job."},
	"worker_limit": {"Worker at its limit", "warn", "It waits for room under its worker's limit.",
		"To go faster, raise the limit in the configuration, or add a worker and set the capability's overflow."},
	"order_key": {"In line", "calm", "An earlier job with the same order key is unfinished.", "It goes on when that job ends or is cancelled."},
	"after":     {"After parents", "calm", "A job that must succeed first is unfinished.", "It goes on when all its parents have succeeded."},
	"sleep":     {"Sleeping", "calm", "Its worker has put it to sleep.", "It goes on at its time, and holds no slot meanwhile. Wake it from its page, or with scheduler jobs run-now."},
	"snooze":    {"Snoozed", "calm", "Its worker has asked to run it again later.", "It runs again at its time, and spends no retry."},
	"signal":    {"Awaits a signal", "calm", "It waits for a named signal.", "It goes on when the signal comes or the wait times out. Send one from its page, or with scheduler jobs signal."},
	"children":  {"Awaits children", "calm", "It waits for jobs that it has spawned.", "It goes on when all of them are final, however they end."},
	"interrupted": {"Interrupted", "warn", "Its node stopped during an attempt.",
		"A node that serves the same worker asks the backend whether to run it again. No retry is spent."},
	"retry":    {"To be retried", "warn", "The latest attempt ended in an error.", "The same worker tries again after a delay. The job's history has the error."},
	Ready:      {"Ready", "busy", "It is due, and waits for a free slot on a worker.", "If this lasts, add nodes or raise the workers' concurrency."},
	Later:      {"Not yet due", "calm", "Its time has not come.", "It starts once it is due."},
	Running:    {"Running", "busy", "A worker is running it now.", "If the worker's timeout passes first, the attempt expires."},
	"awaiting": {"Awaiting", "busy", "An outside party has it, and has not yet reported.", "If no report comes before the worker's timeout, the attempt expires."},

	"succeeded": {"Succeeded", "good", "It ran, and succeeded.", ""},
	"cancelled": {"Cancelled", "calm", "It was cancelled.", "Replay it to go on where it stopped."},

	"policy":             {"Policy", "bad", "A worker did not complete it, and the policy is to fault.", "Put right what the reason names, and then replay."},
	"reroutes_exhausted": {"Not completed", "bad", "Each worker that it may try has declined it, failed or timed out.", "Put right what the reason names or add a worker, and then replay."},
	"retries_exhausted":  {"Retries exhausted", "bad", "Its worker spent every retry on errors.", "Replay once the cause of the errors is gone."},
	"crash_loop":         {"Crash loop", "bad", "Node after node died while running it.", "Find out whether its input kills the process before you replay."},
	"start_by":           {"Too late", "bad", "It had not started by its start_by.", "Find out what it waited for. Replay it only if it is still worth doing."},
	"dependency":         {"Dependency", "bad", "A job that had to succeed first did not.", "Replay the job at the root of the chain, which brings its descendants back too."},
}

// Explain also serves for a cause that only a newer schema knows.
func (w Why) Explain() Explanation {
	if e, ok := explanations[w]; ok {
		return e
	}
	return Explanation{Label: string(w), Tone: "warn", Meaning: "See the reason."}
}

// NeedsOperator reports whether the jobs wait until somebody acts.
func (w Why) NeedsOperator() bool { return w == "unserved" || w == "paused" || w == "worker_paused" }
