package executor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// keepable says why an output could not be kept as jsonb. The database has the
// last word on rarer causes, such as a number that is out of its range.
func keepable(output json.RawMessage, limit int) error {
	if err := readable(output, limit); err != nil {
		return err
	}
	if err := storable.JSON(output); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
}

// unaltered says why a jq program's result would not be the text that the program was given or made.
// Decoding turns half a surrogate pair into U+FFFD, and jq writes each byte that is not UTF-8, and
// nothing else, as the escape for that character.
func unaltered(given, result json.RawMessage) error {
	for r := range storable.Escapes(result) {
		if r == utf8.RuneError {
			return errors.New("the program gave a string that is not valid UTF-8: keep such bytes in base64")
		}
	}
	if bytes.Contains(result, []byte("\uFFFD")) {
		for r := range storable.Escapes(given) {
			if utf16.IsSurrogate(r) {
				return fmt.Errorf("the program was given %s", storable.HalfPair(r))
			}
		}
	}
	return nil
}

// readable says why an output could not be decoded without loss.
func readable(output json.RawMessage, limit int) error {
	depth, digits := storable.Measure(output)
	switch {
	case len(output) == 0:
		return nil
	case limit > 0 && len(output)+digits > limit:
		return fmt.Errorf("it is over the limit of %d bytes", limit)
	case !utf8.Valid(output):
		return errors.New("it is not valid UTF-8")
	case depth > storable.MaxDepth:
		return storable.ErrTooDeep
	case !json.Valid(output):
		return errors.New("it is not valid JSON")
	}
	return nil
}
