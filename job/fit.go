package job

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// decode reads what the job has kept, perhaps under other code. What does not fit T fails the attempt.
func decode[T any](run *journal.Run, what string, kept json.RawMessage) (T, error) {
	return decodeIf[T](run, what, kept, func(t reflect.Type, document any) error { return fit(t, document, "") })
}

// decodeSent reads a value from another party, who may have given more than T has, or less, or none. It is unread for struct{}.
func decodeSent[T any](run *journal.Run, what string, sent json.RawMessage) (none T, _ error) {
	if string(sent) == "null" || reflect.TypeFor[T]() == reflect.TypeFor[struct{}]() {
		return none, nil
	}
	return decodeIf[T](run, what, sent, overlap)
}

func decodeIf[T any](run *journal.Run, what string, encoded json.RawMessage, check func(reflect.Type, any) error) (T, error) {
	var value, none T
	if len(encoded) == 0 {
		return none, nil
	}
	var document any
	err := cmp.Or(unmarshal(encoded, &value), unmarshal(encoded, &document))
	if err == nil {
		err = check(reflect.TypeFor[T](), document)
	}
	if err != nil {
		return none, run.Fail(invalid("%s does not fit %s: %w: have the code read it as it is, and replay the job", what, reflect.TypeFor[T](), err))
	}
	return value, nil
}

// overlap refuses an object that has only fields which the struct t lacks, unless all of t's may be missing.
func overlap(t reflect.Type, document any) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	object, _ := document.(map[string]any)
	if len(object) == 0 || t.Kind() != reflect.Struct || hasOwnForm(t) {
		return nil
	}
	needed := false
	for _, f := range fieldsOf(t) {
		for key := range object {
			if strings.EqualFold(f.name, key) {
				return nil
			}
		}
		needed = needed || !f.optional
	}
	if !needed {
		return nil
	}
	return fitStruct(t, object, "")
}

// unmarshal keeps every digit of a number that goes into an interface.
func unmarshal(encoded json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// fit finds what encoding/json passes over when it decodes a document into t: the parts that it drops, and those that it leaves zero.
func fit(t reflect.Type, document any, path string) error {
	if document == nil {
		return fitNull(t, path)
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if hasOwnForm(t) || t.Kind() == reflect.Interface {
		return nil
	}
	switch document := document.(type) {
	case []any:
		if t.Kind() == reflect.Array && t.Len() != len(document) {
			return fmt.Errorf("%s has %d elements, not %d", place(path), len(document), t.Len())
		}
		for i, element := range document {
			if err := fit(t.Elem(), element, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		if t.Kind() == reflect.Struct {
			return fitStruct(t, document, path)
		}
		for _, key := range slices.Sorted(maps.Keys(document)) {
			if err := fit(t.Elem(), document[key], path+"."+key); err != nil {
				return err
			}
		}
	}
	return nil
}

func fitNull(t reflect.Type, path string) error {
	nullable := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map}, t.Kind())
	if nullable || t == reflect.TypeFor[struct{}]() || hasOwnForm(t) && t != reflect.TypeFor[time.Time]() {
		return nil
	}
	return fmt.Errorf("%s is null", place(path))
}

func fitStruct(t reflect.Type, object map[string]any, path string) error {
	fields := fieldsOf(t)
	var faults []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == key })
		if i < 0 {
			i = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, key) })
		}
		if i < 0 {
			faults = append(faults, fmt.Sprintf("has the unknown field %.60q", key))
			continue
		}
		// Whoever leaves a field out in another language may write null for it.
		if value := object[key]; value != nil || !fields[i].optional {
			if err := fit(fields[i].of, value, path+"."+key); err != nil {
				return err
			}
		}
		fields[i].found = true
	}
	faults = faults[:min(len(faults), 5)]
	for _, f := range fields {
		if !f.found && !f.optional {
			faults = append(faults, fmt.Sprintf("lacks the field %q", f.name))
		}
	}
	if len(faults) > 0 {
		return errors.New(place(path) + " " + strings.Join(faults, ", and "))
	}
	return nil
}

func place(path string) string { return cmp.Or(strings.TrimPrefix(path, "."), "it") }

// hasOwnForm reports whether t's JSON is of its own making, so that only t can tell what fits.
func hasOwnForm(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

// A field is one of a struct, as JSON has it.
type field struct {
	name   string
	of     reflect.Type
	depth  int
	tagged bool
	// optional says that the encoder may leave it out.
	optional bool
	found    bool
}

// fieldsOf follows encoding/json: of the fields with one name, the least embedded wins, then one with a tag, or else none.
func fieldsOf(t reflect.Type) []field {
	all := allFields(t, nil, false)
	return slices.DeleteFunc(slices.Clone(all), func(f field) bool {
		rivals := 0
		for _, other := range all {
			if other.name == f.name && (other.depth < f.depth || other.depth == f.depth && (other.tagged || !f.tagged)) {
				rivals++
			}
		}
		return rivals > 1 // One is f itself.
	})
}

func allFields(t reflect.Type, embeddedIn []reflect.Type, optional bool) (fields []field) {
	if slices.Contains(embeddedIn, t) {
		return nil
	}
	for f := range t.Fields() {
		tag, inner := f.Tag.Get("json"), f.Type
		name, options, _ := strings.Cut(tag, ",")
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch embedded := f.Anonymous && inner.Kind() == reflect.Struct; {
		case tag == "-" || !f.IsExported() && !embedded:
		case embedded && name == "":
			fields = append(fields, allFields(inner, append(embeddedIn, t), optional || inner != f.Type)...)
		default:
			omitted := strings.Contains(options, "omitempty") || strings.Contains(options, "omitzero")
			fields = append(fields, field{name: cmp.Or(name, f.Name), of: f.Type, depth: len(embeddedIn), tagged: name != "", optional: optional || omitted})
		}
	}
	return fields
}
