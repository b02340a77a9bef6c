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
)

// The limits on a request's size.
const (
	maxBody  = 8 << 20
	maxBatch = 10_000
	// maxDepth is the database's limit on an input or output, which lies at most envelope levels down in a body.
	maxDepth, envelope = 1000, 3
)

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxDepth)

// decode reads a request's body into v, and refuses whatever it would otherwise drop or change.
func decode(body []byte, v any) error {
	if err := bearable(body, maxBody); err != nil {
		return err
	}
	return decodeStrictly(body, v)
}

// bearable says why a JSON document of a fitting length is still not to be handed to the database.
func bearable(document []byte, limit int) error {
	switch depth, digits := measure(document); {
	case !utf8.Valid(document):
		return errors.New("it is not valid UTF-8")
	case depth > maxDepth+envelope:
		return errTooDeep
	case digits > limit:
		return fmt.Errorf("its numbers are stored without exponents, and are then over the limit of %d bytes", limit)
	}
	return nil
}

// measure returns how deep a JSON document nests, and the sum of its exponents: PostgreSQL writes out 1e100000 in full.
func measure(document []byte) (depth, digits int) {
	const plenty = 1 << 27
	level, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			level++
			depth = max(depth, level)
		case c == ']' || c == '}':
			level--
		case c == 'e' || c == 'E':
			exponent := 0
			for ; i+1 < len(document) && strings.IndexByte("+-0123456789", document[i+1]) >= 0; i++ {
				if digit := document[i+1]; digit >= '0' {
					exponent = min(exponent*10+int(digit-'0'), plenty)
				}
			}
			digits = min(digits+exponent, plenty)
		}
	}
	return depth, digits
}

func decodeStrictly(document []byte, v any) error {
	document = bytes.TrimPrefix(document, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return reword(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the JSON object: send one")
	}
	return distinctFields(document)
}

// distinctFields refuses a valid object that has a field twice, in any letter case: the decoder keeps only the last.
func distinctFields(object []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	seen := map[string]bool{}
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		token, _ := decoder.Token()
		name, _ := token.(string)
		if name = strings.ToLower(name); seen[name] {
			return fmt.Errorf("%s is given twice: keep one", name)
		}
		seen[name] = true
	}
	return nil
}

// reword puts a decoder's error in the terms of JSON, not of Go.
func reword(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := "a string"
		switch mismatch.Type.Kind() {
		case reflect.Struct:
			want = "an object"
		case reflect.Slice:
			want = "an array"
		case reflect.Int, reflect.Int64:
			want = "a whole number"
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
