package api

import (
	"cmp"
	_ "embed"

	"github.com/danielgtaylor/huma/v2"
)

// overview is what the OpenAPI document says of all routes.
//
//go:embed overview.md
var overview string

const byFilter = "It needs at least one filter, and takes the jobs that match at the start. " +
	"`key`, `group_key` and `schedule` keep to one tenant, which is `default` unless `tenant` names it. " +
	"If time runs out, or another transaction holds a job, the 503 says how many were changed. Those stay changed."

// descriptions go on from the summaries of some operations, by id.
var descriptions = map[string]string{
	"enqueue":      "`created` is false if a job had the key already, or a debounced one took the input.",
	"enqueue-many": "A job's `after` may list the `ref` of an earlier one. The answer is in the same order.",
	"list-jobs": "Inputs and outputs are left out. No index serves `text`, `worker` or `cause`: a page tries them on at most 50,000 jobs, " +
		"so it may be short or empty. Go on while it has a `next`. " +
		"A rare `capability`, `tenant` or `schedule` is found sooner with a `state` other than `succeeded`.",
	"get-job":     "Its `cause`, `reason` and `blocked_by` say why it waits or why it faulted.",
	"list-events": "It comes oldest first, in pages of up to 1,000 events or 16 MiB.",
	"list-logs":   "To follow it, give the last line's `id` as `cursor`.",
	"list-steps":  "The answer has the latest 100 steps and the latest 20 signals.",
	waitID:        "It also answers when the node stops, so look at the job's `state`.",
	"stream-job": "Server-sent events come from the job's first message on, and the stream closes after `end`.\n\n" +
		"- `message`, like `{\"attempt\": 1, \"data\": ...}`: what the job emits, each once and in order. " +
		"Where the store's bound has cut some, `data` is null and `dropped` counts them.\n" +
		"- `progress`, like `{\"attempt\": 1, \"progress\": {\"done\": 4, \"total\": 10}}`: the latest attempt's. You may not see every value.\n" +
		"- `end`, like `{\"attempt\": 1, \"state\": \"succeeded\"}`: get the job for its output or reason.\n\n" +
		"`attempt` rises with a retry or a replay, and after a sleep or a wait. A stream is never silent for more than 15 seconds. " +
		"It also closes when its node stops, its token expires, or its reader takes nothing for 45 seconds: " +
		"ask any node again, with the last `id`. An erased job gets 404, or 401 with its token.",
	"signal-job":        "`changed` is false if the job is final.",
	"signal-job-by-key": "The answer is 404 if no job has it.",
	"replay-job":        "It goes on where it stopped, unless the body asks to redo finished work.",
	"cancel-jobs":       byFilter + " A group's schedules are left alone.",
	"replay-jobs":       byFilter + " If any job lacks `from_step`, the answer is 422 and none is replayed.",
	"get-schedule":      "The answer has its next five slots.",
	"fire-schedule":     "With `overlap: skip` and an unfinished job, the answer is 409.",
	"list-unserved":     "The answer has the oldest 1,000 pairs of capability and tenant.",
	"probe-worker":      "The next waiting job tries it. `changed` is false if its breaker is closed and it holds no tenant.",
	"erase-tenant":      "A token that is confined to tenants may not.",
	"get-erasure":       "It has `finished_at` once it is done.",
}

// describe gives an operation its description, unless it has one.
func describe(_ *huma.OpenAPI, op *huma.Operation) {
	op.Description = cmp.Or(op.Description, descriptions[op.OperationID])
}
