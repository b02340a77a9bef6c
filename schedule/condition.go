package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const maxConditionTimeout = time.Hour

// Condition is a named question that a schedule asks when a slot is due. True
// fires the slot and false skips it. An error or a timeout does neither: it
// shows as the schedule's reason, and the question is asked again.
//
// Set exactly one of SQL and Func. Either may be asked more than once about a slot.
type Condition struct {
	Name string
	// SQL is a query that returns one row with one boolean that is not NULL. It
	// runs in a read-only transaction, with the schedule's input as the jsonb $1.
	SQL string
	// Pool is where SQL runs. It defaults to the pool that the node was given. One
	// condition takes at most half of the pool's connections.
	Pool *pgxpool.Pool
	// Func is given the schedule's input. A panic counts as an error.
	Func func(ctx context.Context, input json.RawMessage) (bool, error)
	// Timeout limits each question. It defaults to 5 seconds, and is an hour at most.
	Timeout time.Duration
}

// Validate reports what is wrong with the condition, as far as that shows without asking it.
func (c Condition) Validate() error {
	switch {
	case c.Name == "":
		return errors.New("a condition needs a name")
	case (c.SQL == "") == (c.Func == nil):
		return fmt.Errorf("condition %q: give exactly one of SQL and Func", c.Name)
	case c.Timeout < 0 || c.Timeout > maxConditionTimeout:
		return fmt.Errorf("condition %q: timeout is %v: it must be positive and an hour at most", c.Name, c.Timeout)
	}
	return nil
}
