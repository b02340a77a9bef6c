// Package sqlstate reads the code of a refusal by PostgreSQL, from any driver's error.
package sqlstate

import (
	"errors"
	"slices"
	"strings"
)

// refusal is the error of pgx and that of lib/pq.
type refusal interface {
	error
	SQLState() string
}

// Of returns the SQLSTATE in err, or "" if the server did not send it.
func Of(err error) string {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.SQLState()
	}
	return ""
}

// Is reports whether err has one of the given codes, or a code in one of the given classes, such as "22".
func Is(err error, codesOrClasses ...string) bool {
	state := Of(err)
	return slices.ContainsFunc(codesOrClasses, func(prefix string) bool { return strings.HasPrefix(state, prefix) })
}

// BadData reports whether the server refused a value as data, or as past one of its limits.
func BadData(err error) bool {
	// PostgreSQL 15 calls it an unsupported feature when JSON has a \u escape that the encoding cannot take.
	return Is(err, "22", "54") || Is(err, "0A000") && strings.Contains(err.Error(), "SQL_ASCII")
}
