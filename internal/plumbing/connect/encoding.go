package connect

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"unicode"
)

// Go's text is UTF-8, and a driver sends it as it is. A session with another client_encoding, which by default
// is its database's, would take the bytes for other characters. So Sluice's statements switch it for as long as they run.
const (
	encoding    = "client_encoding"
	utf8        = "UTF8"
	setEncoding = `select pg_catalog.set_config('client_encoding', $1, true)`
)

var inUTF8 = newLocal(values{encoding: utf8})

// ScanSQL runs a statement in a transaction of database/sql, and scans its one value, which must be ASCII.
//
// Such a transaction does not tell its encoding, so text that is not ASCII costs a round trip to ask.
func ScanSQL(ctx context.Context, tx *sql.Tx, into any, query string, args ...any) error {
	theirs := utf8
	if slices.ContainsFunc(args, needsUTF8) {
		if err := tx.QueryRowContext(ctx, `show client_encoding`).Scan(&theirs); err != nil {
			return err
		}
	}
	if theirs == utf8 {
		return tx.QueryRowContext(ctx, query, args...).Scan(into)
	}
	if _, err := tx.ExecContext(ctx, setEncoding, utf8); err != nil {
		return err
	}
	err := tx.QueryRowContext(ctx, query, args...).Scan(into)
	// After most errors this fails too, and the rollback puts the encoding back.
	_, restoring := tx.ExecContext(ctx, setEncoding, theirs)
	return cmp.Or(err, restoring)
}

// needsUTF8 reports whether an argument may hold text that is not ASCII.
func needsUTF8(arg any) bool {
	switch arg := arg.(type) {
	case nil, bool, int, int32, int64:
		return false
	case string:
		return beyondASCII(arg)
	case json.RawMessage:
		return beyondASCII(arg)
	default:
		return true
	}
}

func beyondASCII[Text ~string | ~[]byte](text Text) bool {
	for i := range len(text) {
		if text[i] > unicode.MaxASCII {
			return true
		}
	}
	return false
}
