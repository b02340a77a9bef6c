package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/server/inspect"
)

// wholeLog is more lines than a job keeps.
const wholeLog = 100_000

var partTemplate = layout("part.html", "log.html")

// A jobPart is something of a job's that its page may have had to cut.
type jobPart struct {
	Job  int64
	Name string
	// It has one of these.
	Value json.RawMessage
	Log   inspect.Log
}

// partPage shows a part whole. The address names it like "input" or "step-3".
func (d *dashboard) partPage(r *http.Request) (view, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	job, err := d.jobs.Get(r.Context(), id)
	if err != nil {
		return view{}, err
	}
	kind, numeral, _ := strings.Cut(r.PathValue("part"), "-")
	place, _ := strconv.ParseInt(numeral, 10, 64) // Zero is no place.
	p := jobPart{Job: id}
	switch kind {
	case "input":
		p.Name, p.Value = "Input", job.Input
	case "output":
		p.Name, p.Value = "Output", job.Output
	case "step":
		p.Name = fmt.Sprint("Result of step ", place)
		p.Value, err = inspect.StepResult(r.Context(), d.Pool, id, place)
	case "signal":
		p.Name = fmt.Sprint("Payload of signal ", place)
		p.Value, err = inspect.SignalPayload(r.Context(), d.Pool, id, place)
	case "log":
		p.Name = "Log"
		p.Log, err = inspect.ReadLog(r.Context(), d.Pool, id, wholeLog)
	}
	if err == nil && p.Value == nil && len(p.Log.Lines) == 0 {
		err = refusalError{http.StatusNotFound, fmt.Sprintf("Job %d has nothing at this address. Its page lists what it has.", id)}
	}
	return view{template: partTemplate, still: true, Title: fmt.Sprint(p.Name, " of job ", id), Section: "/jobs", Data: p}, err
}

// Text is the value, laid out for reading.
func (p jobPart) Text() string { return layOut(p.Value) }
