package quartz

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf16"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/internal/server/quartz/serial"
)

// maxData bounds a JobDataMap as Quartz stores it, and as JSON. It is the default limit on a job's input.
const maxData = 1 << 20

// The Java types that a [Datum] may have.
const (
	typeNull       = "null"
	typeString     = "java.lang.String"
	typeCharacter  = "java.lang.Character"
	typeBoolean    = "java.lang.Boolean"
	typeByte       = "java.lang.Byte"
	typeShort      = "java.lang.Short"
	typeInteger    = "java.lang.Integer"
	typeLong       = "java.lang.Long"
	typeFloat      = "java.lang.Float"
	typeDouble     = "java.lang.Double"
	typeBigInteger = "java.math.BigInteger"
	typeBigDecimal = "java.math.BigDecimal"
	typeDate       = "java.util.Date"
	typeSQLDate    = "java.sql.Date"
	typeTimestamp  = "java.sql.Timestamp"
	typeInstant    = "java.time.Instant"
	typeLocalDate  = "java.time.LocalDate"
	typeLocalTime  = "java.time.LocalDateTime"
)

const (
	localTimeLayout = "2006-01-02T15:04:05.999999999"
	maxDigits       = 1000
)

var (
	errHuge = fmt.Errorf("is too large: it has over %d bytes", maxData)

	bitSizes       = map[string]int{typeByte: 8, typeShort: 16, typeInteger: 32, typeLong: 64, typeFloat: 32, typeDouble: 64}
	decimalPattern = regexp.MustCompile(`^-?\d+(?:\.(\d+))?(?:[Ee]([+-]?\d{1,3}))?$`)
)

// Datum is a value in a JobDataMap.
type Datum struct {
	Type  string `json:"type" doc:"Its full Java class, or null: String, a boxed primitive, BigDecimal, BigInteger, java.util.Date, java.sql.Date, Timestamp, Instant, LocalDate or LocalDateTime."`
	Value string `json:"value" doc:"As that class's valueOf or parse reads it. A Date or Timestamp is an instant in UTC, like 2027-01-01T09:00:00.250Z, and null is empty."`
}

// Data is a JobDataMap.
type Data map[string]Datum

// plainData is a JobDataMap without its Java types.
type plainData map[string]json.RawMessage

// readData reads a JobDataMap in either form that Quartz stores. Its error follows the data's name.
func readData(stored []byte) (data Data, err error) {
	switch {
	case len(stored) > maxData:
		return nil, errHuge
	case bytes.HasPrefix(stored, []byte(serial.Magic[:2])):
		data, err = readSerialised(stored)
	default:
		data, err = readProperties(stored)
	}
	if err == nil {
		_, err = data.plain()
	}
	return data, err
}

// Encode returns the data as JSON, with its types and without. Its error follows the data's name.
func (d Data) Encode() (typed, plain json.RawMessage, err error) {
	values, err := d.plain()
	if err != nil {
		return nil, nil, err
	}
	if typed, err = storable.Marshal(d); err == nil {
		plain, err = json.Marshal(values)
	}
	return typed, plain, err
}

// plain checks the data, and returns it as a job's input has it.
func (d Data) plain() (plainData, error) {
	plain, size := make(plainData, len(d)), 0
	for _, key := range slices.Sorted(maps.Keys(d)) {
		name, err := storable.Marshal(key)
		if err == nil {
			plain[key], err = d[key].plain()
		}
		if err != nil {
			return nil, fmt.Errorf("has the entry %.60q, which %w", key, err)
		}
		// This is how PostgreSQL writes an object, and measures it.
		if size += len(name) + len(": ") + len(plain[key]) + len(", "); size > maxData {
			return nil, errHuge
		}
	}
	return plain, nil
}

func (d Datum) plain() (json.RawMessage, error) {
	valid := true
	switch d.Type {
	case typeNull:
		return json.RawMessage("null"), nil
	case typeString:
	case typeCharacter:
		valid = len(utf16.Encode([]rune(d.Value))) == 1
	case typeBoolean:
		if valid = d.Value == "true" || d.Value == "false"; valid {
			return json.RawMessage(d.Value), nil
		}
	case typeByte, typeShort, typeInteger, typeLong, typeFloat, typeDouble, typeBigInteger, typeBigDecimal:
		if number, ok := d.number(); ok {
			return json.RawMessage(number), nil
		}
		valid = false
	case typeDate, typeSQLDate, typeTimestamp, typeInstant:
		valid = d.fits(time.RFC3339)
	case typeLocalDate:
		valid = d.fits(time.DateOnly)
	case typeLocalTime:
		valid = d.fits(localTimeLayout) || d.fits("2006-01-02T15:04")
	default:
		return nil, fmt.Errorf("is a %.200q: only strings, numbers, booleans and dates are kept", d.Type)
	}
	if !valid {
		return nil, fmt.Errorf("is not a %s that can be kept", d.Type)
	}
	return storable.Marshal(d.Value)
}

func (d Datum) fits(layout string) bool {
	_, err := time.Parse(layout, d.Value)
	return err == nil
}

// number returns a numeric datum as JSON, with no exponent. What JSON has no number for becomes a string.
func (d Datum) number() (string, bool) {
	switch d.Type {
	case typeFloat, typeDouble:
		if d.Value == "NaN" || d.Value == "Infinity" || d.Value == "-Infinity" {
			return strconv.Quote(d.Value), true
		}
		f, err := strconv.ParseFloat(d.Value, bitSizes[d.Type])
		return strconv.FormatFloat(f, 'f', -1, bitSizes[d.Type]), err == nil && decimalPattern.MatchString(d.Value)
	case typeBigInteger, typeBigDecimal:
		match := decimalPattern.FindStringSubmatch(d.Value)
		if match == nil || len(d.Value) > maxDigits || d.Type == typeBigInteger && match[1]+match[2] != "" {
			return "", false
		}
		exponent, _ := strconv.Atoi(match[2])        // none is zero
		exact, ok := new(big.Rat).SetString(d.Value) //nolint:gosec // the pattern bounds the exponent
		if !ok {
			return "", false
		}
		return exact.FloatString(max(0, len(match[1])-exponent)), true
	}
	n, err := strconv.ParseInt(d.Value, 10, bitSizes[d.Type])
	return strconv.FormatInt(n, 10), err == nil
}

func formatFloat(f float64, bits int) string {
	switch {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	return strconv.FormatFloat(f, 'g', -1, bits)
}
