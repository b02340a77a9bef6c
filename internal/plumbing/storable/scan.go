package storable

import (
	"bytes"
	"fmt"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deep the database lets an input or an output nest.
const MaxDepth = 1000

// ErrTooDeep says that a document is past [MaxDepth].
var ErrTooDeep = fmt.Errorf("it is nested more than %d levels deep", MaxDepth)

// Measure returns how deep a JSON document nests, and the sum of its exponents, up to far past any limit: PostgreSQL writes out 1e100000 in full.
func Measure(document []byte) (depth, digits int) {
	level, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			level++
			depth = max(depth, level)
		case c == ']' || c == '}':
			level--
		case c == 'e' || c == 'E':
			digits = min(digits+exponent(document[i+1:]), 1<<30)
		}
	}
	return depth, digits
}

// exponent returns the magnitude of the integer that text starts with.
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

// Escapes yields the characters that a JSON document writes with \u, and any half of a
// surrogate pair that stands alone. The same letters after an escaped backslash are plain text.
func Escapes(document []byte) iter.Seq[rune] {
	return func(yield func(rune) bool) {
		for rest := document; ; {
			i := bytes.IndexByte(rest, '\\')
			if i < 0 {
				return
			}
			r, after, ok := cutEscape(rest[i:])
			if !ok {
				rest = rest[min(i+2, len(rest)):]
				continue
			}
			if second, afterPair, ok := cutEscape(after); ok && utf16.DecodeRune(r, second) != utf8.RuneError {
				r, after = utf16.DecodeRune(r, second), afterPair
			}
			if rest = after; !yield(r) {
				return
			}
		}
	}
}

// cutEscape reads the \uXXXX that text starts with, if it does.
func cutEscape(text []byte) (r rune, rest []byte, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, text, false
	}
	code, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(code), text[6:], err == nil
}
