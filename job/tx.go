package job

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/journal"
)

// LastCheckpoint returns the checkpoint that the job had when this attempt began, and whether it had one.
func LastCheckpoint[T any](ctx context.Context) (checkpoint T, found bool, err error) {
	run, err := running(ctx)
	if err != nil {
		return checkpoint, false, err
	}
	run.Mu.Lock()
	defer run.Mu.Unlock()
	if err := load(ctx, run); err != nil {
		return checkpoint, false, err
	}
	checkpoint, err = decode[T](run, "the checkpoint", run.Kept.Checkpoint)
	return checkpoint, err == nil && run.Kept.Checkpoint != nil, err
}

// Checkpoint stores, as JSON, where the next attempt is to resume. A new checkpoint shows that the job
// is getting on, so earlier crashes no longer count towards crash_loop.
func Checkpoint(ctx context.Context, checkpoint any) error {
	return storeCheckpoint(ctx, nil, checkpoint)
}

// CheckpointTx is [Checkpoint] in tx, which must be on Sluice's database: the checkpoint commits with the writes that it
// stands for, or not at all. After an error, roll back. Nothing can cancel or recover the job until tx ends, so call it last.
func CheckpointTx(ctx context.Context, tx pgx.Tx, checkpoint any) error {
	return storeCheckpoint(ctx, onPgx(tx), checkpoint)
}

// CheckpointSQLTx is [CheckpointTx] in a transaction of database/sql.
func CheckpointSQLTx(ctx context.Context, tx *sql.Tx, checkpoint any) error {
	return storeCheckpoint(ctx, onSQL(tx), checkpoint)
}

func storeCheckpoint(ctx context.Context, tx journal.Tx, checkpoint any) error {
	run, err := running(ctx)
	if err != nil {
		return err
	} else if err := run.Ended(); err != nil {
		return err
	}
	encoded, err := encode("the checkpoint", checkpoint)
	if err != nil {
		return err
	} else if string(encoded) == "null" {
		return invalid("the checkpoint is nil, which would leave the last one in place: give a value")
	}
	return run.Note(run.Journal.Checkpoint(ctx, tx, encoded))
}

// CompleteTx has the job succeed with output if and only if tx commits, so that what tx has written and enqueued happens
// exactly once. tx must be on Sluice's database. Call it last, roll back after an error, and commit before the function returns.
//
// Once tx has committed, what the function returns is ignored. If tx has not, a Success counts as an error.
// If the worker has a map_output, the job succeeds a moment after the commit, once a node has applied it.
func CompleteTx(ctx context.Context, tx pgx.Tx, output any) error {
	return complete(ctx, onPgx(tx), output)
}

// CompleteSQLTx is [CompleteTx] in a transaction of database/sql.
func CompleteSQLTx(ctx context.Context, tx *sql.Tx, output any) error {
	return complete(ctx, onSQL(tx), output)
}

func complete(ctx context.Context, tx journal.Tx, output any) error {
	run, err := running(ctx)
	if err != nil {
		return err
	} else if err := run.Ended(); err != nil {
		return err
	}
	encoded, err := encode("the output", output)
	if err != nil {
		return err
	}
	return run.Note(run.Journal.Complete(ctx, tx, encoded))
}

func onPgx(tx pgx.Tx) journal.Tx {
	return func(ctx context.Context, into any, query string, args ...any) error {
		return connect.On(tx).QueryRow(ctx, query, args...).Scan(into)
	}
}

func onSQL(tx *sql.Tx) journal.Tx {
	return func(ctx context.Context, into any, query string, args ...any) error {
		return connect.ScanSQL(ctx, tx, into, query, args...)
	}
}
