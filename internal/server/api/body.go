package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// The limits on a request's size.
const (
	maxBody = 8 << 20
	// maxItems is for all of a body's lists together. Each also has a limit of its own, in its field's tag.
	maxItems = 200_000
	// maxDepth allows for the three levels at which an input or output may lie in a body.
	maxDepth = storable.MaxDepth + 3
)

// decode reads a request's body into v, and refuses whatever it would otherwise drop or change.
func decode(body []byte, v any) error {
	if isLog(v) {
		body = bytes.ToValidUTF8(body, []byte("\uFFFD"))
	}
	if err := bearable(body, maxBody); err != nil {
		return err
	}
	return decodeStrictly(body, v)
}

// isLog reports whether v takes any text, since a log is better kept with U+FFFD in it than lost.
func isLog(v any) bool {
	_, is := v.(*newLines)
	return is
}

// bearable says why a JSON document of a fitting length is still not to be handed to the database.
func bearable(document []byte, limit int) error {
	switch depth, digits := storable.Measure(document); {
	case !utf8.Valid(document):
		return errors.New("it is not valid UTF-8")
	case depth > maxDepth:
		return storable.ErrTooDeep
	case digits > limit:
		return fmt.Errorf("its numbers are stored without exponents, and are then over the limit of %d bytes", limit)
	}
	return nil
}

// decodeStrictly builds nothing until the document has been found to fit v.
func decodeStrictly(document []byte, v any) error {
	document = bytes.TrimPrefix(document, []byte("\ufeff"))
	if !json.Valid(document) {
		if err := json.NewDecoder(bytes.NewReader(document)).Decode(&struct{}{}); err != nil {
			return reword(err)
		}
		return errors.New("more follows the JSON object: send one")
	}
	if err := shapeOf(reflect.TypeOf(v)).check(bytes.TrimSpace(document), "it", &census{anyText: isLog(v)}); err != nil {
		return err
	}
	return unmarshal(document, v)
}

func unmarshal(document []byte, v any) error {
	if err := json.Unmarshal(document, v); err != nil {
		return reword(err)
	}
	return nil
}

// reword puts a decoder's error in the terms of JSON, not of Go.
func reword(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := "a string"
		switch mismatch.Type.Kind() {
		case reflect.Struct, reflect.Map:
			want = "an object"
		case reflect.Slice:
			want = "an array"
		case reflect.Int, reflect.Int32, reflect.Int64:
			want = "a whole number"
		case reflect.Float64:
			want = "a number"
		case reflect.Bool:
			want = "true or false"
		default:
			if mismatch.Value == emptyString {
				want = "a name, or leave it out"
			}
		}
		return fmt.Errorf("%s is a JSON %.40s: use %s", cmp.Or(mismatch.Field, "it"), mismatch.Value, want)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON: %w, at byte %d", err, syntax.Offset)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it ends before its JSON object does")
	}
	return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
}

// A label is an optional name. An empty one is refused: it is most often an unset
// variable, and the Go clients would take it for the default tenant or for no key.
type label string

const emptyString = "empty string"

func (l *label) UnmarshalJSON(value []byte) error {
	if string(value) == `""` {
		return &json.UnmarshalTypeError{Value: emptyString, Type: reflect.TypeFor[string]()}
	}
	if value[0] == '"' && !bytes.ContainsRune(value, '\\') {
		*l = label(value[1 : len(value)-1])
		return nil
	}
	return json.Unmarshal(value, (*string)(l))
}

// parseTime reads an optional field. Unlike [time.Time]'s own decoding, it can name the field.
func parseTime(field, value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(value))
	if err != nil {
		return t, fmt.Errorf("%s is %.40q: write it with its zone, like 2027-01-31T09:00:00Z", field, value)
	}
	return t, nil
}

// parsePriority refuses 0, which the Go clients would take for the default.
func parsePriority(priority *int) (int, error) {
	switch {
	case priority == nil:
		return 0, nil
	case *priority < 1 || *priority > 4:
		return 0, fmt.Errorf("priority is %d: use 1 (first) to 4", *priority)
	}
	return *priority, nil
}
