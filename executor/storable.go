package executor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// storable says why an output could not be kept as jsonb. The database has the
// last word on rarer causes, such as a number that is out of its range.
func storable(output json.RawMessage, limit int) error {
	if err := readable(output, limit); err != nil {
		return err
	}
	if holdsNUL(output) {
		return errors.New("it holds a NUL character, which PostgreSQL does not allow in JSON")
	}
	return nil
}

// readable says why an output could not be decoded without loss.
func readable(output json.RawMessage, limit int) error {
	size, depth := measure(output)
	switch {
	case len(output) == 0:
		return nil
	case limit > 0 && size > limit:
		return fmt.Errorf("it is over the limit of %d bytes", limit)
	case !utf8.Valid(output):
		return errors.New("it is not valid UTF-8")
	case depth > maxDepth:
		return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	case !json.Valid(output):
		return errors.New("it is not valid JSON")
	}
	return nil
}

// maxDepth is also the database's limit on inputs and reports.
const maxDepth = 1000

// measure returns a document's greatest depth, and its size once PostgreSQL has written out the exponents of its numbers.
func measure(document []byte) (size, deepest int) {
	size = len(document)
	depth, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		case c == 'e' || c == 'E':
			size += exponent(document[i+1:])
		}
	}
	return size, deepest
}

// exponent returns the magnitude of the integer that text starts with, up to far past any limit.
func exponent(text []byte) int {
	n := 0
	for _, c := range bytes.TrimLeft(text, "+-") {
		if c < '0' || c > '9' || n > 1e8 {
			break
		}
		n = 10*n + int(c-'0')
	}
	return n
}

// holdsNUL finds the escape for NUL in valid JSON. The same six characters
// after an escaped backslash are plain text.
func holdsNUL(document []byte) bool {
	for {
		_, escape, found := bytes.Cut(document, []byte{'\\'})
		if !found {
			return false
		}
		if bytes.HasPrefix(escape, []byte("u0000")) {
			return true
		}
		document = escape[1:]
	}
}
