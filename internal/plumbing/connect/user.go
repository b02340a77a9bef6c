package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// sharesTransaction matches the statements that may follow others in one. VACUUM, CALL and their kind may not.
var sharesTransaction = regexp.MustCompile(`^(?i:[\s(]|--.*\n|/\*[^*]*\*/)*(?i:select|with|values|table|insert|update|delete|merge)\b`)

// ExecParams is [pgconn.PgConn.ExecParams] for a user's statement, in one round trip with the settings that its session
// lacks. Those last to the end of a transaction that is open. Unless there is an error, call finish in place of closing rows.
func ExecParams(ctx context.Context, conn *pgconn.PgConn, sql string, params [][]byte, types []uint32) (rows *pgconn.ResultReader, finish func() error, err error) {
	local := sessionOf(conn).local
	if conn.ParameterStatus(encoding) != utf8 {
		local = inUTF8
	}
	if local == nil || conn.TxStatus() == idle && !sharesTransaction.MatchString(sql) {
		if local == inUTF8 && (beyondASCII(sql) || slices.ContainsFunc(params, beyondASCII)) {
			return nil, nil, fmt.Errorf("the pool's client_encoding is %s, which would garble this text: add client_encoding=UTF8 to its URL",
				conn.ParameterStatus(encoding))
		}
		rows = conn.ExecParams(ctx, sql, params, types, nil, nil)
		return rows, func() error { return closeRows(rows) }, nil
	}

	var batch pgconn.Batch
	for _, statement := range local.statements {
		batch.ExecParams(statement, nil, nil, nil, nil)
	}
	batch.ExecParams(sql, params, types, nil, nil)
	results := conn.ExecBatch(ctx, &batch)
	for range len(local.statements) + 1 {
		if rows != nil {
			_ = closeRows(rows) // After an error there is no next result.
		}
		if !results.NextResult() {
			return nil, nil, cmp.Or(results.Close(), errNoStatement)
		}
		rows = results.ResultReader()
	}
	return rows, func() error { return cmp.Or(closeRows(rows), results.Close()) }, nil
}

var errNoStatement = errors.New("the query holds no statement")

func closeRows(rows *pgconn.ResultReader) error {
	_, err := rows.Close()
	return err
}
