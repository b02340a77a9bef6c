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
	switch {
	case len(output) == 0:
		return nil
	case limit > 0 && len(output) > limit:
		return fmt.Errorf("it is over the limit of %d bytes", limit)
	case !utf8.Valid(output):
		return errors.New("it is not valid UTF-8")
	case !json.Valid(output):
		return errors.New("it is not valid JSON")
	}
	return nil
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
