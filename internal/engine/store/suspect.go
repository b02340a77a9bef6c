package store

import "context"

// AdmitSuspect reports whether a suspect may start on an instance of a pull worker, of which a number of polls were waiting.
func (s *Store) AdmitSuspect(ctx context.Context, t *Ticket, worker, instance string, polls int) (bool, error) {
	return value[bool](ctx, s, CallTimeout, `select sluice.admit_suspect($1, $2, $3, $4, $5)`, worker, instance, polls, t.Job, t.ID)
}
