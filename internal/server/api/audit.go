package api

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
)

type auditQuery struct {
	Actor   string `query:"actor" doc:"Only the acts of this token, caller or database role."`
	Action  string `query:"action" doc:"Like cancel or pause_worker."`
	Subject string `query:"subject" doc:"A job's id, or the name of anything else."`
	Tenant  string `query:"tenant" doc:"Only acts on what is this tenant's."`
	JobID   int64  `query:"job_id" minimum:"1" doc:"Only acts on this job."`
	Since   string `query:"since" doc:"Only acts at this time or later. Like 2027-01-31T09:00:00Z, or how long ago, like 90m or 7d."`
	Until   string `query:"until" doc:"Only acts before this time."`
	Limit   int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The size of a page."`
	Cursor  string `query:"cursor" doc:"The next of the page before."`

	within tenants
}

func (in *auditQuery) confine(_ context.Context, _ *Server, to tenants) error {
	in.within = to
	return to.allow(in.Tenant)
}

type auditPage struct {
	Acts []inspect.Act `json:"acts" nullable:"false" doc:"Newest first."`
	Next string        `json:"next,omitempty" doc:"The cursor of the following page. Absent on the last."`
}

func (s *Server) listActs(ctx context.Context, in *auditQuery) (page auditPage, err error) {
	f := inspect.ActFilter{Actor: in.Actor, Action: in.Action, Subject: in.Subject, Tenant: in.Tenant, JobID: in.JobID, Within: in.within}
	if f.Since, f.Until, err = inspect.ParseSpan(in.Since, in.Until, time.Now()); err != nil {
		return page, invalid(err)
	}
	if f.Before, err = parseCursor(in.Cursor); err != nil {
		return page, err
	}
	var next int64
	if page.Acts, next, err = inspect.Acts(ctx, s.read.pool, f, in.Limit); next != 0 {
		page.Next = strconv.FormatInt(next, 10)
	}
	return page, err
}
