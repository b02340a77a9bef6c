package inspect

import (
	"context"

	"github.com/sluice/sluice/jobs"
)

// Log is the end of a job's log.
type Log struct {
	Lines []jobs.LogLine
	// Earlier says that lines before these are kept. Dropped counts those, of the whole log, that are not.
	Earlier bool
	Dropped int64
}

// ReadLog returns the latest limit lines, oldest first. It needs the node's profile.
func ReadLog(ctx context.Context, db DB, job int64, limit int) (l Log, err error) {
	l.Lines, err = collect[jobs.LogLine](ctx, db, `
		select * from (select id, attempt, at at time zone 'UTC' as at, level, message from sluice.logs where job_id = $1 order by id desc limit $2) l
		order by id`, job, limit+1)
	if err != nil || len(l.Lines) <= limit {
		return l, err
	}
	l.Lines, l.Earlier = l.Lines[1:], true
	sum, err := collectOne[struct{ Dropped int64 }](ctx, db,
		`select coalesce(sum(dropped), 0)::bigint as dropped from sluice.log_entry where job_id = $1 and kind = 'line'`, job)
	l.Dropped = sum.Dropped
	return l, err
}

// ByAttempt splits the lines wherever the attempt changes.
func (l Log) ByAttempt() (runs [][]jobs.LogLine) {
	from := 0
	for i, line := range l.Lines {
		if i+1 == len(l.Lines) || l.Lines[i+1].Attempt != line.Attempt {
			runs, from = append(runs, l.Lines[from:i+1]), i+1
		}
	}
	return runs
}
