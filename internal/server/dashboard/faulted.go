package dashboard

import (
	"net/http"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

var faultedTemplate = layout("faulted.html")

func (d *dashboard) faultedPage(r *http.Request) (view, error) {
	s, err := parseSearch(r)
	if err != nil {
		return view{}, err
	}
	s.State = string(jobs.Faulted)
	found := d.searches.request(s)
	faults, err := inspect.Faults(r.Context(), d.Pool, inspect.FaultFilter{Capability: s.Capability, Tenant: s.Tenant}, maxRows)
	return d.counted(r, view{template: faultedTemplate, Title: "Faulted", Section: "/faulted", Data: struct {
		Search  search
		Faults  []inspect.Fault
		Results figure[results]
	}{s, faults, found()}}, err)
}
