package quartz

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/internal/server/quartz/serial"
)

// sample returns what Java wrote. See testdata/peer/Samples.java.
func sample(t testing.TB, name string) []byte {
	t.Helper()
	stored, err := os.ReadFile("testdata/serialised/" + name + ".ser")
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestPropertiesAreUnescaped(t *testing.T) {
	got, err := readData([]byte("#\r\n#a date\r\n\r\na\\ b\\==x\\:y\\\\u0041\\n\r\nglobe=\\uD83C\\uDF0D \xfc\nempty=\n"))
	want := Data{"a b=": {typeString, "x:y\\u0041\n"}, "globe": {typeString, "🌍 ü"}, "empty": {typeString, ""}}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestSerialisedDataKeepsItsValuesAndTypes(t *testing.T) {
	data, err := readData(sample(t, "data-all"))
	if err != nil {
		t.Fatal(err)
	}
	plain, _ := data.plain()
	want := map[string][3]string{
		"string":  {typeString, "Zürich 🌍", `"Zürich 🌍"`},
		"same":    {typeString, "Zürich 🌍", `"Zürich 🌍"`},
		"char":    {typeCharacter, "€", `"€"`},
		"boolean": {typeBoolean, "true", `true`},
		"byte":    {typeByte, "-2", `-2`},
		"short":   {typeShort, "-300", `-300`},
		"int":     {typeInteger, "41", `41`},
		"long":    {typeLong, "-9223372036854775808", `-9223372036854775808`},
		"float":   {typeFloat, "-0.1", `-0.1`},
		"double":  {typeDouble, "1e+21", `1000000000000000000000`},
		"nan":     {typeDouble, "NaN", `"NaN"`},
		"big":     {typeBigInteger, "-123456789012345678901234567890", `-123456789012345678901234567890`},
		"money":   {typeBigDecimal, "-0.050", `-0.050`},
		"round":   {typeBigDecimal, "12E+3", `12000`},
		"date":    {typeDate, "2027-01-01T09:00:00.25Z", `"2027-01-01T09:00:00.25Z"`},
		"sql":     {typeSQLDate, "2027-01-01T09:00:00.25Z", `"2027-01-01T09:00:00.25Z"`},
		"stamp":   {typeTimestamp, "2027-01-01T09:00:00.250000007Z", `"2027-01-01T09:00:00.250000007Z"`},
		"instant": {typeInstant, "2027-01-01T09:00:00.25Z", `"2027-01-01T09:00:00.25Z"`},
		"day":     {typeLocalDate, "2027-02-28", `"2027-02-28"`},
		"noon":    {typeLocalTime, "2027-02-28T12:00:00", `"2027-02-28T12:00:00"`},
		"exact":   {typeLocalTime, "2027-02-28T00:01:02.000003", `"2027-02-28T00:01:02.000003"`},
		"none":    {typeNull, "", `null`},
	}
	for key, w := range want {
		if got := [3]string{data[key].Type, data[key].Value, string(plain[key])}; got != w {
			t.Errorf("%s is %q, want %q", key, got, w)
		}
	}
	if empty, err := readData(sample(t, "data-empty")); len(data) != len(want) || len(empty) != 0 || err != nil {
		t.Errorf("%d entries, and of an empty map %v, %v", len(data), empty, err)
	}
}

// hashMap returns a stream of a HashMap that says that it has size entries, and has those in content.
func hashMap(size uint32, content string) []byte {
	stream := []byte(serial.Magic + "sr\x00\x11java.util.HashMap12345678\x03\x00\x00xpw\x08\x00\x00\x00\x10")
	return append(binary.BigEndian.AppendUint32(stream, size), content+"x"...)
}

func TestUnsafeDataIsRefusedByName(t *testing.T) {
	const (
		key         = "t\x00\x01k"
		anotherMap  = "sq\x00\x7e\x00\x00"
		firstString = "q\x00\x7e\x00\x02"
	)
	for want, stored := range map[string][]byte{
		`class "java.util.ArrayList"`: sample(t, "data-list"),
		`class "java.time.DayOfWeek"`: sample(t, "data-enum"),
		`class "java.time.Duration"`:  sample(t, "data-duration"),
		`class "[B"`:                  sample(t, "data-bytes"),
		`"text", which holds a NUL`:   sample(t, "data-nul"),
		"half of a surrogate pair":    sample(t, "data-half"),
		"which is no character":       []byte(`a=\uD83C`),
		"more after its end":          append(sample(t, "data-empty"), 'p'),
		"it has over 1048576 bytes":   append(sample(t, "data-empty"), make([]byte, maxData)...),
		"not as many entries":         hashMap(1<<31-1, ""),
		"ends too soon":               hashMap(1, key+"|\x7f\xff\xff\xff\xff\xff\xff\xff"),
		"an object that it does not":  hashMap(1, key+"q\x00\x7e\x00\x09"),
		`class "java.util.HashMap"`:   hashMap(1, key+"q\x00\x7e\x00\x01"), // itself
		"nested more than":            hashMap(1, strings.Repeat(anotherMap, 100_000)),
		"more than 200000 values":     hashMap(1, strings.Repeat("p", 300_000)),
		"is too large":                hashMap(50_000, "t\xff\xff"+strings.Repeat("x", 0xffff)+strings.Repeat(firstString, 99_999)),
		"a class that it does not":    []byte(serial.Magic + "sr\x00\x11java.util.HashMap12345678\x02\x00\x00xq\x00\x7e\x00\x00"), // its own parent
	} {
		if _, err := readData(stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSerialisedDataThatIsCutShortIsRefused(t *testing.T) {
	whole := sample(t, "data-all")
	for n := 2; n < len(whole); n++ {
		if _, err := readData(whole[:n]); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Fatalf("its first %d bytes gave %v", n, err)
		}
	}
}

func FuzzStoredBytes(f *testing.F) {
	files, _ := filepath.Glob("testdata/serialised/*.ser")
	for _, file := range files {
		f.Add(sample(f, strings.TrimSuffix(filepath.Base(file), ".ser")))
	}
	f.Add([]byte("a=\\u0041\n"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		calendars, _ := readCalendar(stored)
		for _, c := range calendars {
			_, _ = c.in("UTC")
		}
		data, err := readData(stored)
		if err != nil {
			return
		}
		typed, plain, err := data.Encode()
		var again Data
		if err != nil || storable.JSON(plain) != nil || json.Unmarshal(typed, &again) != nil || !maps.Equal(data, again) {
			t.Errorf("%q was read, but is stored as %s and %s: %v", data, typed, plain, err)
		}
	})
}
