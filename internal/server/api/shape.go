package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// A shape is what a part of a body may hold. It comes from the type that the part is decoded into, as the
// OpenAPI document does. Three bytes of JSON can become hundreds in memory, so a body is held to it first.
type shape struct {
	// fields are those of a struct.
	fields []field
	// each is the shape of what is in a list or a map.
	each *shape
	// most is how many items or entries there may be. It is zero for a document that is passed on as it is.
	most int
}

type field struct {
	name string
	*shape
}

// mostInValue is for a type that decodes itself.
const mostInValue = 100

var shapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	known, _ := shapes.Load(t)
	s, ok := known.(*shape)
	if !ok {
		s = newShape(t, "")
		shapes.Store(t, s)
	}
	return s
}

func newShape(t reflect.Type, tag reflect.StructTag) *shape {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return newShape(t.Elem(), tag)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &shape{}
	case kind == reflect.Slice, kind == reflect.Map:
		most, _ := strconv.Atoi(cmp.Or(tag.Get("maxItems"), tag.Get("maxProperties")))
		return &shape{each: newShape(t.Elem(), ""), most: cmp.Or(most, maxItems)}
	case kind != reflect.Struct:
		return &shape{}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return &shape{most: mostInValue}
	}
	s := &shape{fields: []field{}}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			s.fields = append(s.fields, field{name, newShape(f.Type, f.Tag)})
		}
	}
	return s
}

// A census is the state of a walk through one body.
type census struct {
	items int
	// anyText is set in a log, and within a list of results, each of which is refused by itself for text that cannot be stored.
	anyText bool
}

// check refuses a valid value that is too much, or of which the decoder would drop or change a part.
// A value of the wrong type it leaves to the decoder, which builds nothing of it.
func (s *shape) check(value []byte, name string, c *census) error {
	switch {
	case s.fields != nil && value[0] == '{':
		return s.checkFields(value, c)
	case s.most == 0 || value[0] != '[' && value[0] != '{':
		return nil
	}
	n, err := count(value, name, s.most)
	if err != nil || s.each == nil {
		return err
	}
	if c.items += n; c.items > maxItems {
		return fmt.Errorf("the lists have more than %d items in all: send fewer at a time", maxItems)
	}
	i := 0
	for key, item := range parts(value) {
		if err := s.each.check(item, "it", c); err != nil && key != nil {
			return fmt.Errorf("%s[%.60s]: %w", name, key, err)
		} else if err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
		i++
	}
	return nil
}

// checkFields refuses a field that is unknown, or there twice in any letter case, or holds what is not text.
func (s *shape) checkFields(object []byte, c *census) error {
	seen := make([]bool, len(s.fields))
	for key, value := range parts(object) {
		var name label
		_ = name.UnmarshalJSON(key) // It refuses only an empty name, which is unknown.
		i := slices.IndexFunc(s.fields, func(f field) bool { return strings.EqualFold(f.name, string(name)) })
		if i < 0 {
			return fmt.Errorf("unknown field %.100q", name)
		}
		f := s.fields[i]
		if seen[i] {
			return fmt.Errorf("%s is given twice: keep one", f.name)
		}
		seen[i], c.anyText = true, c.anyText || f.name == "results"
		if err := f.check(value, f.name, c); err != nil {
			return err
		}
		// An output is passed on as it is, and one that cannot be stored fails its attempt.
		if f.name == "output" || c.anyText {
			continue
		}
		if err := storable.JSON(value); err != nil {
			return fmt.Errorf("%s %w", f.name, err)
		}
	}
	return nil
}

// count returns how many parts a valid array or object has, and an error if that is more than most.
func count(value []byte, name string, most int) (n int, err error) {
	for range parts(value) {
		n++
	}
	if n > most {
		err = fmt.Errorf("%s has %d items, which is more than %d: send at most %[3]d at a time", name, n, most)
	}
	return n, err
}

// parts yields the items of a valid array, or the quoted keys and the values of a valid object. It copies nothing.
func parts(whole []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var key []byte
		start, depth := 1, 0
		for i := 1; i < len(whole); i++ {
			switch c := whole[i]; {
			case c == '"':
				for i++; whole[i] != '"'; i++ {
					if whole[i] == '\\' {
						i++
					}
				}
			case c == '[' || c == '{':
				depth++
			case depth > 0 && (c == ']' || c == '}'):
				depth--
			case depth > 0:
			case c == ':':
				key, start = bytes.TrimSpace(whole[start:i]), i+1
			case c == ',' || c == ']' || c == '}':
				if value := bytes.TrimSpace(whole[start:i]); len(value) == 0 || !yield(key, value) {
					return
				}
				start = i + 1
			}
		}
	}
}
