package scheduler

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

// excerptLength is how much of an input or output a story shows. --json has all of it.
const excerptLength = 300

// reasonIndent puts the further lines of an event's reason where none can pass for an event.
const reasonIndent = "               | "

// A story prints as text.
type story struct{ inspect.Story }

func readStory(ctx context.Context, pool *pgxpool.Pool, id int64) (story, error) {
	s, err := inspect.ReadStory(ctx, pool, id)
	return story{s}, err
}

// standing is a job's state, with the reason if there is one.
func standing(job jobs.Job) string {
	if job.Reason == "" {
		return string(job.State)
	}
	return fmt.Sprintf("%s (%s)", job.State, render.Text(job.Reason))
}

func (s story) print(w io.Writer) error {
	paint := render.PainterFor(w)
	fmt.Fprintf(w, "%s  %s  %s\n\n", paint(render.Bold, fmt.Sprint("Job ", s.ID)), render.Text(s.Capability), paint(colourOf(s.State), string(s.State)))

	var facts [][]string
	fact := func(name, value string) {
		if value != "" {
			facts = append(facts, []string{"  " + name, value})
		}
	}
	why := s.Why().Explain()
	reason := s.Reason
	if !s.State.Final() {
		reason = cmp.Or(reason, why.Meaning)
	}
	lines := render.Lines(reason)
	fact("why", lines[0])
	for _, line := range lines[1:] {
		fact("", line)
	}
	for _, b := range s.Blockers {
		fact("blocked by", fmt.Sprintf("job %d (%s), %s: %s", b.ID, b.Capability, b.State, cmp.Or(b.Reason, b.Why().Explain().Meaning)))
	}
	for _, c := range s.Workers {
		if c.Eligible {
			fact("worker", c.Name+": "+render.Clip(c.Describe(), excerptLength))
		}
	}
	fact("what next", why.Cure)
	fact("progress", progressLine(s.Progress))
	if s.SpawnedBy != 0 {
		fact("child of", fmt.Sprint("job ", s.SpawnedBy))
	}
	fact("tenant", s.Tenant)
	fact("priority", strconv.Itoa(s.Priority))
	fact("key", s.Key)
	fact("group key", s.GroupKey)
	fact("order key", s.OrderKey)
	fact("after", render.Clip(strings.Trim(fmt.Sprint(s.After), "[]"), excerptLength))
	if s.AfterMode == jobs.AfterEnded {
		fact("after mode", string(s.AfterMode))
	}
	fact("debounce key", s.DebounceKey)
	fact("tags", strings.Join(s.Tags.Pairs(), ", "))
	if s.FaultOf != 0 {
		fact("fault of", fmt.Sprint("job ", s.FaultOf))
	}
	fact("schedule", s.Schedule)
	fact("created", render.Time(s.CreatedAt))
	if !s.RunAt.Equal(s.CreatedAt) {
		fact("run at", render.Time(s.RunAt))
	}
	fact("start by", render.Time(s.StartBy))
	if len(s.Limits) > 0 {
		fact("limits", describeLimits(s.Limits))
	}
	if s.Timeout() > 0 {
		fact("timeout", render.Duration(s.Timeout()))
	}
	fact("next step", render.Time(s.NextAt))
	fact("finished", render.Time(s.FinishedAt))
	fact("input", excerpt(s.Input))
	fact("output", excerpt(s.Output))
	if err := render.Table(w, facts); err != nil {
		return err
	}
	fmt.Fprintln(w)
	if err := s.printSteps(w); err != nil {
		return err
	}
	if s.Earlier > 0 {
		fmt.Fprintf(w, "  Left out: the first %d. `scheduler jobs events %d` prints every event.\n", s.Earlier, s.ID)
	}
	return s.printTimeline(w)
}

// printSteps writes a line for each step: its name, how it stands, and its result or its children.
func (s story) printSteps(w io.Writer) error {
	if len(s.Steps) == 0 {
		return nil
	}
	rows := [][]string{{"  STEP", "NAME", "STATE", "RESULT"}}
	for _, step := range s.Steps {
		result := excerpt(step.Result)
		for _, group := range s.Children {
			if group.Name == step.Name {
				result = group.Describe()
			}
		}
		rows = append(rows, []string{fmt.Sprint("  ", step.Place), step.Name, s.DescribeStep(step), result})
	}
	err := render.Table(w, rows)
	fmt.Fprintln(w)
	return err
}

// printTimeline writes a line for each event: the time since the job was created, what happened, where, and why.
func (s story) printTimeline(w io.Writer) error {
	var typeWidth, workerWidth int
	for _, e := range s.Events {
		typeWidth, workerWidth = max(typeWidth, len(e.Type)), max(workerWidth, utf8.RuneCountInString(render.Text(e.Worker)))
	}
	paint := render.PainterFor(w)
	var previous jobs.Event // the latest start
	for _, e := range s.Events {
		var remarks []string
		switch e.Type {
		case jobs.EventStarted:
			remarks, previous = append(remarks, paint(render.Faint, describeStart(e, previous))), e
		case jobs.EventReplayed, jobs.EventSuspended:
			previous = jobs.Event{}
		default:
		}
		if e.Actor != "" {
			remarks = append(remarks, "by "+render.Text(e.Actor))
		}
		reason := render.Lines(e.Reason)
		if reason[0] != "" {
			remarks = append(remarks, render.Text(reason[0]))
		}
		if len(e.Detail) > 0 {
			remarks = append(remarks, render.Text(excerpt(e.Detail)))
		}
		line := fmt.Sprintf("  %s  %s  %-*s  %s",
			paint(render.Faint, fmt.Sprintf("%9s", "+"+render.Duration(max(e.At.Sub(s.CreatedAt), 0)))),
			paint(colourOf(e.Type), fmt.Sprintf("%-*s", typeWidth, e.Type)), workerWidth, render.Text(e.Worker), strings.Join(remarks, "  "))
		line = strings.TrimRight(line, " ")
		if e.Reason != s.Reason { // The job's own is above.
			for _, more := range reason[1:] {
				line += "\n" + reasonIndent + render.Text(more)
			}
		}
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	return nil
}

func describeStart(e, previous jobs.Event) string {
	text := fmt.Sprintf("attempt %d on %s", e.Attempt, render.Text(e.Node))
	switch previous.Worker {
	case "":
		return text
	case e.Worker:
		return text + ", retried"
	default:
		return text + ", rerouted"
	}
}

// colourOf serves both states and events, which share their words.
func colourOf[W jobs.State | jobs.EventType](word W) render.Style {
	switch jobs.EventType(word) {
	case jobs.EventSucceeded:
		return render.Green
	case jobs.EventFaulted, jobs.EventFailed, jobs.EventErrored:
		return render.Red
	case jobs.EventDeclined, jobs.EventExpired, jobs.EventInterrupted, jobs.EventStale, jobs.EventCancelled, jobs.EventType(jobs.Held):
		return render.Yellow
	default:
		return render.Plain
	}
}

func excerpt(document json.RawMessage) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, document) // It came from jsonb, or is empty.
	return render.Clip(compact.String(), excerptLength)
}
