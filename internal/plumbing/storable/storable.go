// Package storable finds text that PostgreSQL cannot store, before an encoder or a decoder quietly changes it.
package storable

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotUTF8 = errors.New("is not valid UTF-8")
	errNUL     = errors.New("holds a NUL character, which PostgreSQL does not allow in JSON: encode such text, as base64 for example")
)

// Text returns an error that names the field, unless its value is UTF-8 without NUL.
func Text(field, value string) error {
	if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return fmt.Errorf("%s %.40q is not text: use UTF-8 without NUL", field, value)
	}
	return nil
}

// JSON says what is wrong with the text in a document, in words that follow the document's name.
func JSON(document []byte) error {
	if !utf8.Valid(document) {
		return errNotUTF8
	}
	for r := range Escapes(document) {
		if r == 0 {
			return errNUL
		} else if utf16.IsSurrogate(r) {
			return fmt.Errorf("holds %s", HalfPair(r))
		}
	}
	return nil
}

// HalfPair names a surrogate that stands alone, with the way out.
func HalfPair(r rune) string {
	return fmt.Sprintf(`\u%04x, half of a surrogate pair, which is no character: cut text only between characters`, r)
}

// Marshal is [json.Marshal], but it refuses a string that is not UTF-8, where that would put U+FFFD, and whatever
// [JSON] refuses. Its error follows the value's name.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("cannot be encoded as JSON: %w", err)
	}
	document := bytes.TrimSpace(out.Bytes())
	if Altered(value, document) {
		return nil, errNotUTF8
	}
	return document, JSON(document)
}

// Altered reports whether encoding/json, in making document of value, put U+FFFD in place of bytes that are not UTF-8.
// The escape that it writes for them may also come from a [json.RawMessage], so the value has the last word.
func Altered(value any, document []byte) bool {
	return bytes.Contains(document, []byte(`\ufffd`)) && hasBrokenString(reflect.ValueOf(value), nil)
}

// hasBrokenString looks where the encoder does, in a value that it has encoded, and so has no
// cycle there. Like the encoder, it does not enter a struct that is embedded within its own type.
func hasBrokenString(v reflect.Value, embeddedIn []reflect.Type) bool {
	if !v.IsValid() || encodesItself(v.Type()) || v.CanAddr() && encodesItself(v.Addr().Type()) || slices.Contains(embeddedIn, v.Type()) {
		return false
	}
	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return hasBrokenString(v.Elem(), embeddedIn)
	case reflect.Map, reflect.Slice, reflect.Array:
		for key, element := range v.Seq2() {
			if hasBrokenString(key, nil) || hasBrokenString(element, nil) {
				return true
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			var within []reflect.Type
			if field.Anonymous {
				within = append(embeddedIn, v.Type())
			}
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" && hasBrokenString(value, within) {
				return true
			}
		}
	default:
	}
	return false
}

func encodesItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
