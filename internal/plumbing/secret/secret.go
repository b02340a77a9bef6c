// Package secret blanks known values out of what workers say, before that is stored or logged.
package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	blank = "[redacted]"
	// cut is what stands where a backend has shortened a text.
	cut = "..."
	// A value shorter than shortest is never blanked. One shorter than distinct is blanked only where it is a word by itself.
	shortest, distinct = 4, 6
	// longLine is the length from which a line of a value, as of a key in PEM, is a secret by itself.
	longLine = 16
)

// plain matches the short values that any message may have for its own reasons, such as a port.
var plain = regexp.MustCompile(`(?i)^([0-9.]{0,5}|true|false|null|none)$`)

// A Set is the values to blank, longest first. The zero value blanks nothing.
type Set struct{ values []string }

// Of returns the set of values, with the forms that each takes in JSON and in a URL, and the password of one that is a URL.
func Of(values []string) Set {
	var all []string
	for _, value := range values {
		value = strings.TrimSpace(value)
		parts := []string{value}
		if u, err := url.Parse(value); err == nil {
			password, _ := u.User.Password()
			parts = append(parts, password)
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= longLine {
				parts = append(parts, line)
			}
		}
		for _, part := range parts {
			if len(part) >= shortest && !plain.MatchString(part) {
				all = append(all, part, url.QueryEscape(part), url.PathEscape(part), inJSON(part, true), inJSON(part, false))
			}
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return Set{slices.Compact(all)}
}

// inJSON returns text as it stands between the quotes of a JSON string.
func inJSON(text string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // Every string can be encoded.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// Text blanks the values in text, and what is left of one where the text was cut short.
func (s Set) Text(text string) string {
	if len(s.values) == 0 || len(text) < shortest {
		return text
	}
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	wasCut := strings.Contains(text, cut)
	for _, value := range s.values {
		for at := range places(text, value) {
			if end := at + len(value); len(value) >= distinct || isWord(text, at, end) {
				hide(at, end)
			}
		}
		if wasCut && len(value) > distinct {
			remains(text, value, hide)
		}
	}
	var out strings.Builder
	for i, gone := range hidden {
		if !gone {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(blank)
		}
	}
	return out.String()
}

// Without blanks an attempt's token in a text or a document.
func Without[Text ~string | ~[]byte](text Text, token string) Text {
	if token == "" {
		return text
	}
	return Text(strings.ReplaceAll(string(text), token, blank))
}

// longestMessage is the most characters that the database takes in a progress message.
const longestMessage = 1000

// Message is [Set.Text] for a progress message, which blanking must not make too long.
func (s Set) Message(message string) string {
	if blanked := s.Text(message); blanked != message {
		return fmt.Sprintf("%.*s", longestMessage, blanked)
	}
	return message
}

// remains finds each start of value that a cut follows, and each end of it that follows a cut.
// It looks from the value and not from the cuts, since a worker's text may be nothing but dots.
func remains(text, value string, found func(from, to int)) {
	for from := range places(text, value[:distinct]) {
		for n := distinct; n < len(value) && from+n < len(text) && text[from+n-1] == value[n-1]; n++ {
			if strings.HasPrefix(text[from+n:], cut) {
				found(from, from+n)
			}
		}
	}
	for at := range places(text, value[len(value)-distinct:]) {
		for n, to := distinct, at+distinct; n < len(value) && n < to && text[to-n] == value[len(value)-n]; n++ {
			if strings.HasSuffix(text[:to-n], cut) {
				found(to-n, to)
			}
		}
	}
}

// places yields where part is in text, overlaps included.
func places(text, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], part)
			if from += at; at < 0 || !yield(from) {
				return
			}
		}
	}
}

func isWord(text string, from, to int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:from])
	after, _ := utf8.DecodeRuneInString(text[to:])
	return !unicode.In(before, unicode.Letter, unicode.Digit) && !unicode.In(after, unicode.Letter, unicode.Digit)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// JSON blanks the values in the strings of a document, and leaves all its other bytes as they are.
func (s Set) JSON(document json.RawMessage) json.RawMessage {
	if len(s.values) == 0 || !bytes.ContainsRune(document, '"') {
		return document
	}
	// Without escapes, each string stands in the document as it is.
	if whole := string(document); !strings.ContainsRune(whole, '\\') && s.Text(whole) == whole {
		return document
	}
	return jsonString.ReplaceAllFunc(document, func(quoted []byte) []byte {
		var text string
		if json.Unmarshal(quoted, &text) != nil {
			return quoted
		} else if blanked := s.Text(text); blanked != text {
			return []byte(`"` + inJSON(blanked, false) + `"`)
		}
		return quoted
	})
}

// Error returns an error that wraps err, and whose text is blanked.
func (s Set) Error(err error) error {
	if err == nil || len(s.values) == 0 {
		return err
	}
	return &blankedError{s.Text(err.Error()), err}
}

type blankedError struct {
	text  string
	cause error
}

func (e *blankedError) Error() string { return e.text }
func (e *blankedError) Unwrap() error { return e.cause }
