package dashboard

import (
	"net/http"
	"strconv"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

type auditList struct {
	Search inspect.ActFilter
	Acts   []inspect.Act
	Next   int64

	Erasing []jobs.Erasure
}

// Link returns the address of the same list from below another id, or from its start.
func (l auditList) Link(before int64) string {
	id := func(n int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	f := l.Search
	return link("/audit", "actor", f.Actor, "action", f.Action, "subject", f.Subject, "tenant", f.Tenant, "job", id(f.JobID), "before", id(before))
}

var auditTemplate = layout("audit.html")

func (d *dashboard) auditPage(r *http.Request) (v view, err error) {
	list := auditList{Search: inspect.ActFilter{
		Actor: field(r, "actor"), Action: field(r, "action"), Subject: field(r, "subject"), Tenant: field(r, "tenant"),
	}}
	for name, id := range map[string]*int64{"job": &list.Search.JobID, "before": &list.Search.Before} {
		if text := field(r, name); text != "" {
			if *id, err = parseID(text); err != nil {
				return v, err
			}
		}
	}
	if list.Erasing, err = d.openErasures(r.Context()); err != nil {
		return v, err
	}
	list.Acts, list.Next, err = inspect.Acts(r.Context(), d.Pool, list.Search, pageSize)
	return view{template: auditTemplate, Title: "Audit", Section: "/audit", Data: list}, err
}
