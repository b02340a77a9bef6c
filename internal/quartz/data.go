package quartz

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

var (
	serialMagic = []byte{0xac, 0xed, 0x00, 0x05}

	// A line that java.util.Properties.store wrote: no spaces around the =, and no continuations.
	propertyLine = regexp.MustCompile(`^((?:[^\\=]|\\.)*)=((?:[^\\]|\\.)*)$`)
	escapes      = regexp.MustCompile(`(?:\\u[0-9A-Fa-f]{4})+|\\.`)
	controls     = map[string]string{`\t`: "\t", `\n`: "\n", `\r`: "\r", `\f`: "\f"}
)

// readData adds the entries of a stored JobDataMap to into.
func readData(stored []byte, into map[string]string) error {
	if bytes.HasPrefix(stored, serialMagic) {
		if isEmptyMap(stored) {
			return nil
		}
		return errors.New("is Java-serialised: store it again with org.quartz.jobStore.useProperties=true, or write this schedule by hand")
	}
	latin1 := make([]rune, len(stored))
	for i, b := range stored {
		latin1[i] = rune(b)
	}
	for line := range strings.Lines(string(latin1)) {
		if line = strings.TrimRight(line, "\r\n"); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		match := propertyLine.FindStringSubmatch(line)
		if match == nil {
			return errors.New("is not in the form that Quartz stores properties in: write this schedule by hand")
		}
		into[unescape(match[1])] = unescape(match[2])
	}
	return nil
}

// isEmptyMap recognises what Quartz stores by default for a job without data. The
// first HashMap in the stream is the JobDataMap's own. Its class description
// ends with the field threshold, and is followed by two 4-byte fields and a
// block of 8 bytes that holds its capacity and its size.
func isEmptyMap(stream []byte) bool {
	_, rest, _ := bytes.Cut(stream, []byte("java.util.HashMap"))
	_, rest, _ = bytes.Cut(rest, []byte("thresholdxp"))
	return len(rest) > 18 && string(rest[8:10]) == "\x77\x08" && string(rest[14:18]) == "\x00\x00\x00\x00"
}

func unescape(text string) string {
	return escapes.ReplaceAllStringFunc(text, func(escape string) string {
		if control, ok := controls[escape]; ok {
			return control
		}
		if len(escape) < len(`\u0000`) {
			return escape[1:]
		}
		// A run is decoded whole, since a character may take two units.
		var units []uint16
		for digits := range strings.SplitSeq(escape[2:], `\u`) {
			unit, _ := strconv.ParseUint(digits, 16, 16) // the pattern allows only four hex digits
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
