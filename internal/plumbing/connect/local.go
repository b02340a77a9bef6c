package connect

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// local is settings for one transaction, in each of PostgreSQL's two protocols.
type local struct {
	// script goes ahead of a BEGIN, in one string with it.
	script string
	// statements go first in a batch.
	statements []string
}

// newLocal returns nil if there is nothing to set.
func newLocal(v values) *local {
	if len(v) == 0 {
		return nil
	}
	// Outside a transaction block SET LOCAL writes a warning to the server's log, and
	// a batch makes no block. But a SELECT would come too late for the isolation.
	var l local
	var calls []string
	for _, name := range v.names() {
		value := v[name]
		if name == isolation {
			name = "transaction_isolation"
			l.statements = append(l.statements, "set "+assignment(name, value))
		} else {
			calls = append(calls, fmt.Sprintf("pg_catalog.set_config('%s', '%s', true)", name, value))
		}
		l.script += "set local " + assignment(name, value) + ";"
	}
	if len(calls) > 0 {
		l.statements = append(l.statements, "select "+strings.Join(calls, ", "))
	}
	return &l
}

// idle is the status of a connection that is in no transaction.
const idle = 'I'

// lacking returns what the next statement on conn must bring along, or nil.
func lacking(conn *pgconn.PgConn) *local {
	switch {
	case conn.ParameterStatus(encoding) != utf8: // It is not from [Open], which sees to that.
		return inUTF8
	case conn.TxStatus() == idle:
		return sessionOf(conn).local
	default:
		return nil
	}
}

// followBegin gives its settings to a transaction that was not begun through a [Pool], as goose's and
// River's are not. That takes a round trip. Should it fail, so does the transaction's next statement.
func followBegin(ctx context.Context, conn *pgconn.PgConn, begin string) {
	script := sessionOf(conn).local.script
	if strings.Contains(begin, "isolation") {
		script = isolationSetting.ReplaceAllString(script, "")
	}
	_ = conn.Exec(ctx, script).Close()
}

var (
	plainBegin       = regexp.MustCompile(`^begin[ a-z]*$`)
	isolationSetting = regexp.MustCompile(`set local transaction_isolation [^;]*;`)
)
