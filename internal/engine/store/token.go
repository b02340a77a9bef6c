package store

import (
	"crypto/subtle"
	"encoding/hex"
	"strconv"
)

// Token returns the attempt's one token, for reports and for calls from inside it. sluice.find_attempts derives it in the same way.
func (a *Attempt) Token() string { return a.token(int32(a.Number), a.Assignment) }

// HasToken reports whether a token is the attempt's. One from schema 13 does not name the assignment.
func (a *Attempt) HasToken(token string) bool {
	is := func(own string) bool { return subtle.ConstantTimeCompare([]byte(own), []byte(token)) == 1 }
	return is(a.Token()) || is(a.token(int32(a.Number)))
}

func (a *Attempt) token(numbers ...int32) string {
	token := strconv.AppendInt(append(make([]byte, 0, 128), "attempt."...), a.Job, 10)
	for _, number := range numbers {
		token = strconv.AppendInt(append(token, '.'), int64(number), 10)
	}
	sum := a.derive("attempt", numbers...)
	return string(hex.AppendEncode(append(token, '.'), sum[:]))
}
