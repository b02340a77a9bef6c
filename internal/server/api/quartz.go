package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/internal/server/quartz"
)

var errNotImported = huma.Error404NotFound("no schedule that was imported from Quartz made this job: its data is its input")

func (s *Server) quartzOperations() {
	handleAttempt(s, "get-quartz-run", "GET /quartz", "Read what a job class of Quartz's is given", s.getQuartzRun)
	handleAttempt(s, "end-quartz-run", "POST /quartz", "Keep a job class's data, or end its triggers", s.endQuartzRun)
}

func (s *Server) getQuartzRun(ctx context.Context, token string, _ *struct{}) (quartz.Run, error) {
	stored, err := callAttempt[[]byte](ctx, s, `select sluice.quartz_run($1)::text`, token)
	if err != nil {
		return quartz.Run{}, err
	} else if stored == nil {
		return quartz.Run{}, errNotImported
	}
	return quartz.ReadRun(stored)
}

type quartzEnding struct {
	Data       quartz.Data `json:"data,omitempty" maxProperties:"50000" doc:"The job's whole JobDataMap. It is kept if the job persists its data."`
	Unschedule string      `json:"unschedule,omitempty" enum:"trigger,all" doc:"Ends the job's schedule, or all those of its job in Quartz."`
}

func (s *Server) endQuartzRun(ctx context.Context, token string, in *struct{ Body quartzEnding }) (struct{}, error) {
	var typed, plain json.RawMessage
	if e := in.Body; e.Unschedule != "" && e.Unschedule != "trigger" && e.Unschedule != "all" {
		return struct{}{}, invalid(errors.New("unschedule must be trigger or all"))
	} else if e.Data != nil {
		var err error
		if typed, plain, err = e.Data.Encode(); err != nil {
			return struct{}{}, invalid(fmt.Errorf("data %w", err))
		}
	}
	imported, err := callAttempt[bool](ctx, s, `select sluice.end_quartz_run($1, $2::text::jsonb, $3::text::jsonb, nullif($4, ''))`,
		token, jsonText(typed), jsonText(plain), in.Body.Unschedule)
	if err == nil && !imported {
		err = errNotImported
	}
	return struct{}{}, err
}
