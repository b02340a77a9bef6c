package api

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

// NewSignal is exported so that huma sees its fields where it is embedded.
type NewSignal struct {
	Name     string          `json:"name" maxLength:"200" doc:"What the job waits for. The signal is kept until it does."`
	Payload  json.RawMessage `json:"payload,omitempty" doc:"Any JSON, of at most 1 MiB by default."`
	SignalID label           `json:"signal_id,omitempty" maxLength:"200" doc:"A repeat of an id that the job has had changes nothing, and is answered as the first was."`
}

type signalRequest struct {
	ID   int64 `path:"id" doc:"The job's."`
	Body NewSignal
}

func (s *Server) signal(ctx context.Context, in *signalRequest) (change, error) {
	b := in.Body
	sent, err := write(ctx, s, func(tx pgx.Tx) (bool, error) {
		return s.jobs.SignalTx(ctx, tx, in.ID, b.Name, b.Payload, jobs.WithSignalID(string(b.SignalID)))
	})
	if err == nil && !sent {
		_, err = s.jobs.Get(ctx, in.ID)
	}
	return change{sent}, err
}

type keyedSignal struct {
	Capability string `json:"capability" maxLength:"200" doc:"That of the job."`
	Key        string `json:"key" maxLength:"2000" doc:"The key that the job was enqueued with."`
	Tenant     label  `json:"tenant,omitempty" maxLength:"200" doc:"That of the job. Default: default."`
	NewSignal
}

type keyedSignalRequest struct{ Body keyedSignal }

func (s *Server) signalByKey(ctx context.Context, in *keyedSignalRequest) (change, error) {
	b := in.Body
	key := jobs.Key{Tenant: string(b.Tenant), Capability: b.Capability, Key: b.Key}
	sent, err := write(ctx, s, func(tx pgx.Tx) (bool, error) {
		return s.jobs.SignalByKeyTx(ctx, tx, key, b.Name, b.Payload, jobs.WithSignalID(string(b.SignalID)))
	})
	if err != nil || sent {
		return change{sent}, err
	}
	// A job that has been enqueued since is not final, and its sender must try again.
	job, err := s.jobs.GetByKey(ctx, key)
	if err == nil && !job.State.Final() {
		err = busy("the job with this key has only just been enqueued or replayed: send the signal again")
	}
	return change{}, err
}

func (s *Server) listSteps(ctx context.Context, in *jobPath) (inspect.Journal, error) {
	if _, err := s.read.jobs.Get(ctx, in.ID); err != nil {
		return inspect.Journal{}, err
	}
	return inspect.ReadJournal(ctx, s.read.pool, in.ID)
}
