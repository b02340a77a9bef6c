package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/server/inspect"
)

var partTemplate = layout("part.html")

// A jobPart is something of a job's that its page may have had to cut.
type jobPart struct {
	Job        int64
	Name, Text string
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
	var (
		name  string
		value json.RawMessage
	)
	switch kind {
	case "input":
		name, value = "Input", job.Input
	case "output":
		name, value = "Output", job.Output
	case "step":
		name = fmt.Sprint("Result of step ", place)
		value, err = inspect.StepResult(r.Context(), d.Pool, id, place)
	case "signal":
		name = fmt.Sprint("Payload of signal ", place)
		value, err = inspect.SignalPayload(r.Context(), d.Pool, id, place)
	}
	if err == nil && value == nil {
		err = refusalError{http.StatusNotFound, fmt.Sprintf("Job %d has nothing at this address. Its page lists what it has.", id)}
	}
	return view{template: partTemplate, still: true, Title: fmt.Sprint(name, " of job ", id), Section: "/jobs", Data: jobPart{id, name, layOut(value)}}, err
}
