package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/sluice/sluice/internal/store"
)

// driver is River's own, but for claims, completions and notifications. River
// does not promise this interface, which is why its version is pinned.
type driver struct {
	*riverpgxv5.Driver
	client *Client
}

func (d *driver) GetExecutor() riverdriver.Executor {
	return &executor{Executor: d.Driver.GetExecutor(), client: d.client}
}

func (d *driver) GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener {
	return d.client.waker
}

type executor struct {
	riverdriver.Executor
	client *Client
}

// JobGetAvailable is River's claim with a deadline, in the process's name and within the source's gate.
func (e *executor) JobGetAvailable(ctx context.Context, params *riverdriver.JobGetAvailableParams) (*riverdriver.JobGetAvailableResult, error) {
	c, claim := e.client, *params
	source, admitted := c.config.Sources[claim.Queue], &riverdriver.JobGetAvailableResult{}
	c.mu.Lock()
	stopped := c.stopped
	c.mu.Unlock()
	process := c.config.Process()
	if stopped || process == store.NoProcess {
		return admitted, nil
	}
	if source.Gate != nil {
		if claim.MaxToLock = source.Gate.Reserve(claim.MaxToLock); claim.MaxToLock == 0 {
			return admitted, nil
		}
		defer func() { source.Gate.Return(claim.MaxToLock - len(admitted.Jobs)) }()
	}

	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	claim.ClientID = strconv.Itoa(int(process))
	claimed, err := e.Executor.JobGetAvailable(ctx, &claim)
	if err != nil {
		c.config.Logger.Debug("a claim did not work", "queue", claim.Queue, "error", err)
		return nil, err
	}

	slices.SortFunc(claimed.Jobs, func(a, b *rivertype.JobRow) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), a.ScheduledAt.Compare(b.ScheduledAt), cmp.Compare(a.ID, b.ID))
	})
	for _, row := range claimed.Jobs {
		t := &store.Ticket{ID: row.ID, Priority: row.Priority}
		// A row that is left out stays claimed, until the sweep for lost claims takes it back.
		if row.Kind == (ticketArgs{}).Kind() && json.Unmarshal(row.EncodedArgs, t) == nil && c.admit(source, t) {
			row.EncodedArgs = noArgs
			admitted.Jobs = append(admitted.Jobs, row)
		}
	}
	return admitted, nil
}

var noArgs = []byte("{}")

// JobSetStateIfRunningMany completes nothing. River's completion is not fenced, and a spent ticket is already gone.
func (*executor) JobSetStateIfRunningMany(context.Context, *riverdriver.JobSetStateIfRunningManyParams) ([]*rivertype.JobRow, error) {
	return nil, nil
}
